"""The sizes past which input is refused. docs/language.md states them."""

NESTING = 120
ARITY = 255
GOALS_IN_A_BODY = 1000
TUPLES = 100_000_000
CONSTANTS = 30_000_000
# Rounds of one recursive rule that make numbers never seen before, and, once it has done so for more than
# a few rounds, how many such numbers and how many derivations.
COUNTING_ROUNDS = 100_000
SETTLING_ROUNDS = 8
COUNTED_NUMBERS = 2_000_000
COUNTING_STEPS = 40_000_000
# One grounding may take this many times the budget, and at least these seconds.
GROUNDING_BUDGETS, GROUNDING_SECONDS = 4, 30
HIERARCHY_DEPTH = 200
# The values that a feature may pair with its neighbours' classes, such as the kinds of links.
FEATURE_TAGS = 1000
# Up to this many, the tokens of a feature with negative numbers are held densely and centred.
COORDINATES = 8192
# By how much the weights of alternatives may exceed 1; single-precision inputs need this much.
ROUNDING = 1e-6
