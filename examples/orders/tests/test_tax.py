import unittest

from tax import vat


class VatTest(unittest.TestCase):
    def test_less_than_half_a_cent_is_dropped(self):
        self.assertEqual(vat(101, 20), 20)

    def test_half_a_cent_is_rounded_up(self):
        self.assertEqual(vat(250, 5), 13)
