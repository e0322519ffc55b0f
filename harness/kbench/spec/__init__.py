"""Reading case files into validated, expanded cases."""
