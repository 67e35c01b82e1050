"""`python -m polars_eval.cli` is `polars-eval`."""

from polars_eval.cli import main

if __name__ == "__main__":
    main()
