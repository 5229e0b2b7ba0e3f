"""The page that `chainrule serve` opens: a server, and worker processes that answer its form."""
