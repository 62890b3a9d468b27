"""Turn the analysis into a verdict, findings and remarks for the user."""
