from contextlib import closing
from itertools import cycle, islice
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from quackd_mcp.bodies.arm.backends.real import port
from quackd_mcp.bodies.arm.backends.real import registers as reg
from quackd_mcp.bodies.arm.backends.real.bus import Bus
from quackd_mcp.bodies.arm.backends.virtual.bus import VirtualBus, example_calibration


@pytest.fixture
def wire(tmp_path):
    with VirtualBus(tmp_path / "port", example_calibration()) as virtual, closing(Bus(str(virtual.path))) as bus:
        yield virtual, bus


def position(bus):
    memory = bus.read(reg.POSITION.address, reg.POSITION.end, [1]).memories.get(1)
    return memory and reg.POSITION.of(memory)


def test_a_late_reply_is_never_taken_for_a_later_one(wire):
    virtual, bus = wire
    pan, read = virtual.servos[0], virtual.servos[0].read

    def read_then_move(address, size):
        data, pan.position = read(address, size), 1500
        return data

    pan.position, pan.read, virtual.late_s = 1000, read_then_move, 1.2 * port.REPLY_S
    assert position(bus) == 1500


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(noise=st.lists(st.sampled_from([0xFF, 0xFF, 0, 1, 2, 4, 250]) | st.integers(0, 255), max_size=20).map(bytes))
def test_noise_gives_the_true_value_or_none(wire, monkeypatch, noise):
    monkeypatch.setattr(port, "REPLY_S", 0.01)
    virtual, bus = wire
    virtual.noise = noise
    assert position(bus) in (None, 2040)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(at=st.integers(0, 7), cut=st.integers(0, 8), inserted=st.binary(max_size=1))
def test_a_reply_that_is_cut_or_altered_gives_the_true_value_or_none(wire, monkeypatch, at, cut, inserted):
    monkeypatch.setattr(port, "REPLY_S", 0.01)
    virtual, bus = wire

    def spoiled(*packet):
        return [reply[:at] + inserted + reply[at + cut :] for reply in VirtualBus._obey(virtual, *packet)]

    virtual._obey = spoiled
    assert position(bus) in (None, 2040)


def test_a_little_noise_is_skipped(wire):
    virtual, bus = wire
    virtual.noise = b"\x00\xff\x13"
    assert position(bus) == 2040


@pytest.mark.parametrize("chatter", [b"$GPGGA,", b"\xff", b"\xff\xff\x09\x02\x00\xf4"])
def test_a_device_that_never_stops_talking_does_not_hang_a_read(wire, monkeypatch, chatter):
    monkeypatch.setattr(port, "REPLY_S", 0.01)
    bus, endless = wire[1], cycle(chatter)
    talker = SimpleNamespace(read=lambda size: bytes(islice(endless, size)), write=len, reset_input_buffer=list)
    with monkeypatch.context() as patch:
        patch.setattr(bus.open(), "ser", talker)
        assert position(bus) is None


@pytest.mark.parametrize("register", [reg.HOMING_OFFSET, reg.ID, reg.Register(55), reg.Register(39, 2)])
def test_eeprom_and_its_lock_cannot_be_written(wire, register):
    virtual, bus = wire
    with pytest.raises(ValueError):
        bus.write(register, {1: register.pack(0)})
    assert virtual.packets == 0
