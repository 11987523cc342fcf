import random
from datetime import datetime
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest

from corral.domain import clock
from corral.domain.cron import Cron
from corral.domain.errors import Invalid

MINUTE = 60 * clock.SECOND


def at(text):
    return clock.to_micros(datetime.fromisoformat(text))


def slots(expression, zone, after, count):
    return list(islice(Cron.parse(expression, zone, after=at(after)).slots_after(at(after)), count))


def test_a_skipped_time_does_not_fire_and_a_repeated_one_fires_twice():
    assert slots("30 2 * * *", "America/New_York", "2027-03-13T12:00Z", 1) == [at("2027-03-15T02:30-04:00")]
    assert slots("30 1 * * *", "America/New_York", "2027-11-06T12:00Z", 3) == [
        at("2027-11-07T01:30-04:00"),
        at("2027-11-07T01:30-05:00"),
        at("2027-11-08T01:30-05:00"),
    ]


def test_days_are_matched_as_in_posix():
    sunday = [at("2027-07-04T00:00Z")]
    assert [slots(f"0 0 * jul {day}", "UTC", "2027-01-01T00:00Z", 1) for day in ("0", "7", "Sun")] == [sunday] * 3
    assert slots("0 0 2 7 WED", "UTC", "2027-01-01T00:00Z", 2) == [at("2027-07-02T00:00Z"), at("2027-07-07T00:00Z")]
    assert slots("0 0 29 2 *", "UTC", "2027-01-01T00:00Z", 1) == [at("2028-02-29T00:00Z")]


@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("Europe/Berlin", "2027-03-27T00:00Z"),
        ("Europe/Berlin", "2027-10-30T00:00Z"),
        ("Australia/Lord_Howe", "2027-04-02T12:00Z"),  # By half an hour.
        ("America/Havana", "2027-11-06T00:00Z"),  # At midnight.
        ("Pacific/Apia", "2011-12-29T00:00Z"),  # A whole day is skipped.
    ],
)
def test_the_slots_are_the_minutes_at_which_a_wall_clock_matches(zone, start):
    rng = random.Random(start)
    moments = range(at(start) + MINUTE, at(start) + 2 * 24 * 60 * MINUTE, MINUTE)
    walls = {moment: clock.to_datetime(moment).astimezone(ZoneInfo(zone)) for moment in moments}
    for _ in range(8):
        minutes, hours = rng.sample(range(60), 3), [*rng.sample(range(4), 3), rng.randrange(24)]
        cron = Cron(f"{','.join(map(str, minutes))} {','.join(map(str, hours))} * * *", zone)
        expected = [moment for moment, wall in walls.items() if wall.minute in minutes and wall.hour in hours]

        assert list(takewhile(lambda slot: slot <= moments[-1], cron.slots_after(at(start)))) == expected
        until = rng.choice([rng.choice(expected), rng.randrange(expected[0], moments[-1])])
        assert cron.latest_until(until, since=expected[0]) == max(slot for slot in expected if slot <= until)


@pytest.mark.parametrize(
    ("expression", "zone", "complaint"),
    [
        ("@daily", "UTC", "five fields"),
        ("0 0 9 * * *", "UTC", "has 6"),
        ("60 * * * *", "UTC", "minute field is out of range: '60'"),
        ("*/0 * * * *", "UTC", "minute field"),
        ("0 9-5 * * *", "UTC", "hour field"),
        ("0 0 L * *", "UTC", "day-of-month field is malformed"),
        ("0 0 15W * *", "UTC", "day-of-month"),
        ("0 0 30 2 *", "UTC", "day-of-month"),
        ("0 0 * foo *", "UTC", "month field"),
        ("0 0 * * 1#2", "UTC", "day-of-week"),
        ("0 0 * * ?", "UTC", "day-of-week"),
        ("0 0 * * JUL", "UTC", "day-of-week"),
        ("30 2 8-14 3 */7", "America/New_York", "never fires"),
        ("0 0 * * *", "europe/paris", "Did you mean Europe/Paris"),
        ("0 0 * * *", "new york", "Did you mean America/New_York"),
        ("0 0 * * *", "CEST", "Use an IANA name"),
        ("0 0 * * *", "../zone", "Unknown timezone"),
    ],
)
def test_a_bad_schedule_is_refused_by_its_field(expression, zone, complaint):
    with pytest.raises(Invalid, match=complaint):
        Cron.parse(expression, zone, after=at("2027-01-01T00:00Z"))
