<!-- The SO-100, measured from its maker's URDF and meshes (TheRobotStudio/SO-ARM100). arm_model.py gives the conventions.
     The URDF's zero is the folded arm, whereas LeRobot's is mid-range. In radians, the URDF's angles are -pan, lift + 1.8,
     elbow - pi/2, wrist_flex + 1 - pi/2, roll and jaw. Its base faces -y, from an origin 6.365 mm further back than this one.
     The boxes enclose the printed parts and servos, and the joint ranges are the maker's, rounded inwards. -->
<mujoco model="so100">
  <default>
    <default class="arm">
      <!-- Links do not collide with each other: their boxes are larger than the parts, and the path check keeps them apart. -->
      <geom type="box" conaffinity="0" solref="0.01 1" condim="4" friction="1" rgba="0.85 0.85 0.87 1"/>
      <!-- Axles are only drawn. -->
      <default class="axle"><geom type="cylinder" zaxis="0 1 0" contype="0" group="3"/></default>
      <site group="3"/>
    </default>
  </default>
  <worldbody>
    <body name="base" childclass="arm">
      <geom pos="0.02115 0 0.00805" size="0.04355 0.0555 0.00805"/>
      <geom pos="-0.02685 0.00005 0.0608" size="0.00445 0.02555 0.0227"/>
      <geom pos="0.00135 0 0.04505" size="0.02375 0.0224 0.02895"/>
      <geom pos="0.039 0 0.01695" size="0.0139 0.0144 0.00085"/>
      <geom pos="0.0391 0 0.0465" size="0.014 0.0192 0.0198"/>
      <body name="shoulder" pos="0.038835 0 0.0165">
        <joint name="shoulder_pan" axis="0 0 -1" range="-114.5 114.5"/>
        <inertial pos="0.031 0 0.059" mass="0.119" diaginertia="5e-5 5e-5 5e-5"/>
        <geom pos="0.0008 0 0.03065" size="0.0128 0.012 0.03065"/>
        <geom pos="0.0307 0 0.0301" size="0.0171 0.0197 0.028"/>
        <geom pos="0.0322 -0.0001 0.07235" size="0.0186 0.0262 0.01425"/>
        <geom pos="0.0306 0 0.09965" size="0.0124 0.0198 0.01305"/>
        <body name="upper arm" pos="0.0306 0 0.1025">
          <joint name="shoulder_lift" axis="0 1 0" range="-103.1 97.4"/>
          <inertial pos="0.003 0 0.07" mass="0.162" diaginertia="5e-5 5e-5 5e-5"/>
          <geom pos="0 -0.02525 0.0076" size="0.012 0.00985 0.0195"/>
          <geom pos="0.0003 -0.01 0.0636" size="0.0123 0.0251 0.0365"/>
          <geom pos="0.002 0.025 0.0441" size="0.014 0.0099 0.056"/>
          <geom pos="0.0131 -0.0001 0.11515" size="0.0251 0.025 0.01505"/>
          <geom class="axle" pos="0 0 0" size="0.0175 0.037"/>
          <body name="forearm" pos="0.028 0 0.11257">
            <joint name="elbow_flex" axis="0 1 0" range="-90 90"/>
            <inertial pos="0.077 -0.003 0.001" mass="0.148" diaginertia="5e-5 5e-5 5e-5"/>
            <geom pos="0.0277 -0.03275 0" size="0.0397 0.00235 0.012"/>
            <geom pos="0.0393 -0.00275 0" size="0.0513 0.02765 0.012"/>
            <geom pos="0.10485 -0.0001 0.00345" size="0.01425 0.0262 0.01845"/>
            <geom pos="0.1321 0 0.0052" size="0.013 0.0198 0.0124"/>
            <geom class="axle" pos="0 0 0" size="0.0175 0.037"/>
            <body name="wrist" pos="0.1349 0 0.0052">
              <joint name="wrist_flex" axis="0 1 0" range="-110.5 101.4"/>
              <inertial pos="0.035 -0.009 0" mass="0.066" diaginertia="5e-5 5e-5 5e-5"/>
              <geom pos="0.0058 -0.00375 0" size="0.0178 0.03145 0.012"/>
              <geom pos="0.0431 -0.00355 0" size="0.0195 0.03165 0.016"/>
              <geom class="axle" pos="0 0 0" size="0.0175 0.037"/>
              <body name="gripper" pos="0.0601 0 0">
                <joint name="wrist_roll" axis="-1 0 0" range="-180 180"/>
                <inertial pos="0.028 0 -0.006" mass="0.093" diaginertia="5e-5 5e-5 5e-5"/>
                <geom pos="0.0028 0 -0.0021" size="0.0028 0.012 0.0141"/>
                <geom pos="0.0233 -0.00005 -0.02955" size="0.0177 0.01765 0.00565"/>
                <geom pos="0.0233 0 0.00325" size="0.0177 0.024 0.02715"/>
                <geom pos="0.0465 0 -0.02425" size="0.0055 0.0148 0.01095"/>
                <geom pos="0.059 0 -0.023" size="0.007 0.0106 0.0097"/>
                <geom pos="0.076 0 -0.0196" size="0.01 0.0088 0.008"/>
                <geom pos="0.09125 0 -0.0141" size="0.00525 0.0072 0.0062"/>
                <geom pos="0.10145 0 -0.0122" size="0.00495 0.0059 0.0043"/>
                <site name="tool" pos="0.1004 0 -0.0079"/>
                <site name="fingertip" pos="0.1028 0 -0.0104" size="0.0036"/>
                <body name="jaw" pos="0.0244 0 0.0202">
                  <joint name="gripper" axis="0 -1 0" range="-11.4 114.5"/>
                  <inertial pos="0.03 0 -0.002" mass="0.02" diaginertia="5e-5 5e-5 5e-5"/>
                  <geom pos="0.00625 -0.0001 0" size="0.01625 0.024 0.01"/>
                  <geom pos="0.03225 -0.0001 -0.0003" size="0.00975 0.013 0.008"/>
                  <geom pos="0.052 -0.0001 -0.00135" size="0.01 0.0086 0.00695"/>
                  <geom pos="0.067 -0.0001 -0.0039" size="0.005 0.0071 0.0064"/>
                  <geom pos="0.077 -0.0001 -0.00735" size="0.005 0.0059 0.00495"/>
                  <site name="jaw_pad" pos="0.077 0 -0.0123"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
