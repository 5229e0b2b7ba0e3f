"""Doubt is not divergence."""

import pytest

import chainrule as cr


def test_a_slowly_converging_integral_is_not_called_divergent():
    with pytest.raises(cr.ChainruleError, match="may or may not converge"):
        cr.integrate("1/floor(x)^2", "x", 1, "inf", time_limit=1)
