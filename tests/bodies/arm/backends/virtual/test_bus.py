import serial

from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus, example_calibration
from quackd_mcp.bodies.arm.backends.virtual.servo import VirtualServo


def test_it_answers_the_makers_example_packets_and_ignores_a_bad_sum(tmp_path):
    with VirtualBus(tmp_path / "port", example_calibration()) as bus, serial.Serial(str(bus.path), timeout=5) as port:
        bus.servos[0].position = 1304
        port.write(bytes.fromhex("FFFF010201FA FFFF010201FB FFFF0104023802BE"))
        assert port.read(14) == bytes.fromhex("FFFF010200FC FFFF0104001805DD")


def test_a_gripper_that_is_sent_shut_on_an_object_sets_its_overload_alarm():
    servo = VirtualServo(example_calibration().gripper, 2500, gripper=True)
    servo.obstacles, servo[reg.GOAL], servo[reg.TORQUE] = (2500, 4095), 2400, 1
    servo.advance(1.9)
    assert not servo[reg.ALARMS]
    servo.advance(0.2)
    assert servo[reg.ALARMS] == reg.OVERLOAD
