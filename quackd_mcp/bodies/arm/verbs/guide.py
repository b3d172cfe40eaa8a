"""What a language model is told about the arm."""

import math
from collections.abc import Collection

from quackd_mcp.bodies.arm.models.arm_model import ArmModel
from quackd_mcp.bodies.arm.models.joints import ELBOW, JOINTS, LIFT, ROLL

_BY_POSITION = ("move_to", "pick", "place", "push")
_FRAME = "metres from the base, x forward, y left, z up"


def guide(model: ArmModel, offered: Collection[str]) -> str:
    """It names only the verbs that are `offered`. Without `move_to` the model must work angles out from the links."""
    sentences = [
        f"An {model.title} arm fixed to a table. Joints are in degrees; at all zeros the upper arm is upright and the "
        "forearm points forward, level. Positive shoulder_pan turns right, positive shoulder_lift leans forward, and "
        "positive elbow_flex and wrist_flex bend down. The gripper runs from 0 (shut) to 100 (open) and stops at "
        f"contact. It rests folded near shoulder_lift {model.folded[LIFT]:g}, elbow_flex {model.folded[ELBOW]:g}."
    ]
    by_angle = "move_joints" in offered
    if by_angle:
        sentences.append(
            'A first move that lifts it clear: move_joints(positions={"shoulder_lift": -30, "elbow_flex": 20}).'
        )
    if by_position := ", ".join(verb for verb in _BY_POSITION if verb in offered):
        advice = f"Prefer {by_position} to angles, even from rest:" if by_angle else "Positions are in"
        sentences.append(f"{advice} {_FRAME}; it works best at x 0.15 to 0.3.")
    elif "locate" in offered:
        sentences.append(f"Positions are in {_FRAME}.")
    if by_angle and "move_to" not in offered:
        sentences.append(_links(model))
    return " ".join([*sentences, "A move that would collide is refused."])


def _links(model: ArmModel) -> str:
    straight = (0.0,) * len(JOINTS)
    x, _, z = tip = model.tool_position(straight)
    hand = math.dist(model.link_frames(straight)[ROLL - 1].point((0, 0, 0)), tip)
    return (
        f"In metres, the shoulder is {model.shoulder.imag:.3f} up, the upper arm {abs(model.upper_arm):.3f} long, the "
        f"forearm {abs(model.forearm):.3f} and the hand {hand:.3f}; at all zeros the fingertips are {x:.2f} forward "
        f"and {z:.2f} up."
    )
