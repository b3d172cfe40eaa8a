"""The table of commands: where each lives, and its line in the help. Each is imported only when it runs."""

GROUPS = {
    "Run a robot": {
        "serve-mcp": ("quackd_mcp.cli.serve:serve_mcp", "Serve one robot to MCP clients."),
        "pilot": ("pilot.cli.run:run", "Run a task unattended."),
        "run": ("pilot.cli.run:run", "The same as pilot."),
        "relay": ("pilot.cli.relay:relay", "Give a chat host programs, routines or a robot on the network."),
        "install": ("pilot.cli.install:install", "Add a robot to a chat host's settings."),
    },
    "Operator": {
        "stop": ("quackd_mcp.cli.operator:stop", "Halt every running server."),
        "resume": ("quackd_mcp.cli.operator:resume", "Clear a halt and refill the operator's budget."),
        "approve": ("quackd_mcp.cli.operator:approve", "Grant a call that waits for a person."),
        "deny": ("quackd_mcp.cli.operator:deny", "Refuse a call that waits for a person."),
        "console": ("quackd_mcp.cli.console:console", "Open the operator's page."),
    },
    "Set up": {
        "setup": ("pilot.cli.setup:setup", "Take a plugged-in arm to its first pick, step by step."),
        "arm": ("quackd_mcp.bodies.arm.commands.cli.app:app", "Find, check, teach and park an SO-101."),
        "robot": ("quackd_mcp.cli.robots:app", "Save robots under names."),
        "token": ("quackd_mcp.cli.tokens:app", "Manage the tokens of HTTP clients."),
        "validate": ("quackd_mcp.cli.validate:validate", "Check task files."),
        "doctor": ("pilot.cli.doctor:doctor", "Check this machine's deciders, providers, robot and GL."),
        "list-verbs": ("quackd_mcp.cli.verbs:list_verbs", "List a robot's verbs."),
        "list-models": ("pilot.cli.models:list_models", "List language models and their prices."),
    },
    "Deciders and records": {
        "decide": ("pilot.cli.decide:decide", "Ask a decider the questions in a file."),
        "eval": ("pilot.cli.evaluate:evaluate", "Score a decider on labelled cases."),
        "routine": ("pilot.cli.routine:app", "Keep programs that worked, and approve them for the stepper."),
        "learned": ("pilot.cli.learned:app", "List or forget what the learned decider knows."),
        "report": ("pilot.cli.report:report", "Show why runs failed, and where the time and money went."),
        "record": ("pilot.cli.record:record", "Make a GIF of a simulated run."),
    },
}


COMMANDS = {name: target for group in GROUPS.values() for name, (target, _) in group.items()}


def overview() -> str:
    lines = ["Usage: quackd COMMAND [--help]", "", "Let a language model drive a robot, safely."]
    for group, commands in GROUPS.items():
        lines += ["", f"{group}:", *(f"  {name:<13}{summary}" for name, (_, summary) in commands.items())]
    return "\n".join([*lines, "", "Example: quackd pilot arm-grip-check"])
