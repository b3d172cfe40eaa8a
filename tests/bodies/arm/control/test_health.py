from quackd_mcp.bodies.arm.control.health import Health
from quackd_mcp.bodies.arm.control.servos import Telemetry


def warnings_through(*heats):
    health, said = Health(), []
    for heat in heats:
        seen = Telemetry((0,) * 6, (0,) * 6, (True,) * 6, (heat, 30, 30, 30, 30, 30))
        health = health.after(seen)
        said.append("".join(health.warnings(seen)).removeprefix("shoulder_pan is "))
    return said


def test_one_wild_heat_reading_is_ignored():
    assert warnings_through(30, 150, 30) == ["", "", ""]


def test_a_heat_warning_keeps_its_words_until_the_servo_has_cooled():
    said = warnings_through(54, 55, 55, 54, 60, 60, 59, 57, 56, 52, 51)
    assert said == ["", "", "warm", "warm", "warm", "hot", "hot", "hot", "warm", "warm", ""]
