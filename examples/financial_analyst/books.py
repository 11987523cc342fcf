"""Makes up a year of a small company's books: its sales as a CSV file, and its budget as a workbook."""

import csv
import io
import random

import openpyxl

MONTHS = [f"2025-{month:02}" for month in range(1, 13)]
PRICES = {"Kettle": 40, "Grinder": 90, "Scale": 25}
PLANNED_UNITS = {"North": 300, "South": 220, "West": 160}
"""Of each product, in each month."""


def sales() -> bytes:
    """The West falls behind from July on, which gives the analyst something to find."""
    chance, text = random.Random(7), io.StringIO()
    rows = csv.writer(text)
    rows.writerow(["month", "region", "product", "units", "revenue"])
    for month in MONTHS:
        for region, planned in PLANNED_UNITS.items():
            slump = 0.6 if region == "West" and month >= "2025-07" else 1
            for product, price in PRICES.items():
                units = round(planned * slump * chance.uniform(0.92, 1.12))
                rows.writerow([month, region, product, units, units * price])
    return text.getvalue().encode()


def budget() -> bytes:
    book, saved = openpyxl.Workbook(), io.BytesIO()
    sheet = book.active
    sheet.title = "Budget"
    sheet.append(["month", "region", "planned_revenue"])
    for month in MONTHS:
        for region, planned in PLANNED_UNITS.items():
            sheet.append([month, region, planned * sum(PRICES.values())])
    book.save(saved)
    return saved.getvalue()
