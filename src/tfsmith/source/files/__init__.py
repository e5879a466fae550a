"""The scripts, programs and templates that a plan writes into its build folder."""
