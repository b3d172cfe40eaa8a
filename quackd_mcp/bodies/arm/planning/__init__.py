"""Kinematics, collision checks, the planning scene and grasps."""
