def vat(net_cents, percent):
    """The VAT on a net price, in whole cents."""
    return round(net_cents * percent / 100)
