"""Reports on finished runs: who took each turn, what it cost, and how far the decider can be trusted."""
