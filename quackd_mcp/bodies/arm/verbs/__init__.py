"""The arm's verbs, which clients call as tools."""
