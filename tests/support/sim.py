"""The simulated arm, and the maker's model as its judge."""

from contextlib import asynccontextmanager

import mujoco
import numpy as np

from quackd_mcp.bodies.arm.backends.sim.scene import SceneEntry, lay_out, read_scene
from quackd_mcp.bodies.arm.backends.sim.servos import SimServos
from quackd_mcp.bodies.arm.body import ArmBody
from quackd_mcp.bodies.arm.models.catalogue import SO101
from quackd_mcp.bodies.arm.planning.kinematics import InverseKinematics
from quackd_mcp.bodies.seam import Setup
from quackd_mcp.executor.executor import Executor
from quackd_mcp.executor.lease import Client
from quackd_mcp.executor.server_state import ServerState
from tests.support.commands import SAMPLES

# Pointing down, with the fingers open on either side of the built-in scene's cube.
AROUND_THE_CUBE = (-0.1, -0.3, 27.6, 62.8, 2.8, 45.0)
MAKERS_BODIES = ("base", "shoulder", "upper_arm", "lower_arm", "wrist", "gripper", "moving_jaw_so101_v1")


def makers_model():
    model = mujoco.MjModel.from_xml_path(str(SAMPLES / "so101-model" / "scene.xml"))
    return model, mujoco.MjData(model)


def makers_parts(model, body):
    """The geoms of one link. The visual ones, because the maker gives the base no others."""
    return [
        geom
        for geom in range(model.ngeom)
        if model.geom_bodyid[geom] == model.body(body).id and model.geom_group[geom] == 2
    ]


def makers_vertices(model, data, geom):
    mesh = model.geom_dataid[geom]
    vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
    return vertices @ data.geom_xmat[geom].reshape(3, 3).T + data.geom_xpos[geom]


class MakersSo100:
    """The maker's URDF, taking our angles and answering in our base frame."""

    def __init__(self, clone):
        spec = mujoco.MjSpec.from_string(
            (clone / "Simulation/SO100/so100.urdf")
            .read_text()
            .replace('filename="', f'filename="{clone}/Simulation/SO100/')
            .replace(
                "</robot>",
                '<mujoco><compiler discardvisual="false" fusestatic="false" strippath="false"/></mujoco></robot>',
            )
        )
        self.model = spec.compile()
        self.data = mujoco.MjData(self.model)

    def tool(self, angles):
        """Also poses the model. The URDF names no tool point, so ours is used: on the fixed finger."""
        self.data.qpos[:] = np.multiply(angles, [-1, 1, 1, 1, 1, 1]) + np.array(
            [0, 1.8, -np.pi / 2, 1 - np.pi / 2, 0, 0]
        )
        mujoco.mj_kinematics(self.model, self.data)
        hand = self.data.body("gripper")
        return self._in_our_frame(hand.xpos + hand.xmat.reshape(3, 3) @ (0.0079, -0.1004, 0))

    def vertices(self, body):
        geoms = np.flatnonzero(self.model.geom_bodyid == body)
        return self._in_our_frame(np.vstack([makers_vertices(self.model, self.data, geom) for geom in geoms]))

    @staticmethod
    def _in_our_frame(points):
        return points @ np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]]) - (0.006365, 0, 0)


class Bench:
    """A body in virtual time behind the real gates, with its verdict given."""

    def __init__(self, body):
        self.body, self.executor, self._client = body, Executor(ServerState(body)), Client("test", "test")

    async def __call__(self, tool, **arguments):
        return (await self.executor.call(self._client, tool, arguments)).result

    async def must(self, tool, **arguments):
        result = await self(tool, **arguments)
        assert result.ok, result.summary
        return result

    def where(self, name):
        """The simulator's own word on a thing's centre."""
        return next(thing.box.centre for thing in self.body.arm.servos.physics.world.things if thing.name == name)


@asynccontextmanager
async def bench(servos, spec="lerobot:mujoco", **parts):
    servos.virtual_time = True
    arm = Bench(ArmBody(Setup(spec, spec.replace(":", "-")), servos, **parts))
    try:
        await arm.must("assess_task", verdict="feasible", reason="a test")
        yield arm
    finally:
        await arm.body.close()


def load_scene(model, path, seed):
    return read_scene(model, path, seed).things


def scene(seed=0, model=SO101, **items):
    """Things by name, each with the keys of a scene file's entry."""
    return lay_out(model, [SceneEntry(name=name, **given) for name, given in items.items()], seed, "a test")


def simulated(things=None, start=None, model=SO101, **parts):
    """Use as `async with simulated() as arm: await arm("pick", target="cube")`."""
    return bench(SimServos(model, load_scene(model, None, None) if things is None else things, start), **parts)


def touching(x, y, pitch_deg, table_m):
    """The five model degrees at which the fixed finger's outer corner rests on a table."""
    reach = InverseKinematics(SO101, np.radians(SO101.travel), 0, 0, (0.1044, 0, -0.0122))
    return np.degrees(next(reach.solutions((x, y, table_m), [np.radians(pitch_deg)]))[:5])
