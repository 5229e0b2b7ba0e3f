"""Values in high precision, test points, and verdicts on steps. Nothing here knows how a step was found."""
