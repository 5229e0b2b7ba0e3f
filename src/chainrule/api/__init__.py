"""The public classes and functions: thin facades over the packages below."""
