"""The REQUIRE conditions that depend on data. Oracle and kernels raise them as `UnpredictableError(rule=name)`."""

REQUIRES: dict[str, str] = {
    "result_overflows": "An integer result must fit its type.",
    "sum_overflows": "An integer sum, bias included, must fit its accumulator.",
    "shift_out_of_range": "A shift must lie in the range that the operator allows for its type.",
    "multiplier_negative": "A multiplier must not be negative.",
    "value_exceeds_shift": "With scale32, a value less its zero point must fit a signed integer of `shift` bits.",
    "division_by_zero": "An integer divisor must not be zero.",
    "index_out_of_range": "An index must be at least 0 and less than the size of the indexed dimension.",
    "index_repeated": "SCATTER must not write the same index twice in one batch.",
    "table_size": "A table must have 256 entries for int8 and 513 for int16.",
    "table_slope": "Neighbouring entries of an int16 table that are interpolated must differ by an int16 value.",
    "pow_domain": "POW needs finite operands and a base of at least 0, and a positive exponent if the base is 0.",
    "cast_of_nan": "A NaN must not be cast to an integer.",
    "shape_domain": "EXP2_SHAPE needs exponents from 0 to 62, and the logarithm of a shape needs sizes of at least 1.",
    "variable_unwritten": "A variable without an initial value must be written before it is read.",
}
