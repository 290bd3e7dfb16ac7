"""Small TFLite models, one module for each family of operators. `cases.operator_cases` finds them."""
