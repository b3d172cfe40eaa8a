<!-- The SO-101, measured from its maker's model (TheRobotStudio/SO-ARM100). arm_model.py gives the conventions.
     The boxes enclose the printed parts and servos, and the joint ranges are the maker's, rounded inwards. -->
<mujoco model="so101">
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
      <geom pos="-0.0132 0 0.00645" size="0.0092 0.0447 0.00885"/>
      <geom pos="0.017 0 0.00645" size="0.021 0.0555 0.00885"/>
      <geom pos="0.05135 0 0.00645" size="0.01335 0.0475 0.00885"/>
      <geom pos="-0.0025 -0.0002 0.04245" size="0.0285 0.0255 0.02715"/>
      <geom pos="0.03955 -0.0001 0.04465" size="0.01355 0.0191 0.01925"/>
      <body name="shoulder" pos="0.038835 0 0.0624">
        <joint name="shoulder_pan" axis="0 0 -1" range="-110 110"/>
        <inertial pos="0.031 0 0.025" mass="0.1" diaginertia="5e-5 5e-5 5e-5"/>
        <geom pos="0.0177 0 -0.01805" size="0.0299 0.023 0.02815"/>
        <geom pos="0.03155 0.0012 0.02415" size="0.01905 0.0276 0.01405"/>
        <geom pos="0.0304 0.00005 0.0506" size="0.0124 0.01985 0.0124"/>
        <geom pos="0.0304 0.00005 0.0637" size="0.0109 0.01985 0.0007"/>
        <body name="upper arm" pos="0.030399 -0.018278 0.0542">
          <joint name="shoulder_lift" axis="0 1 0" range="-100 100"/>
          <inertial pos="0.008 0.018 0.09" mass="0.103" diaginertia="5e-5 5e-5 5e-5"/>
          <geom pos="0 0.02015 0.029" size="0.012 0.03365 0.041"/>
          <geom pos="0.0003 0.0182 0.1001" size="0.0123 0.0299 0.0301"/>
          <geom pos="0.0254 0.0183 0.11255" size="0.0128 0.0198 0.01245"/>
          <geom class="axle" pos="0 0.0202 0" size="0.0175 0.0355"/>
          <body name="forearm" pos="0.028 0 0.11257">
            <joint name="elbow_flex" axis="0 1 0" range="-96.8 96.8"/>
            <inertial pos="0.098 0.018 0.003" mass="0.104" diaginertia="5e-5 5e-5 5e-5"/>
            <geom pos="0.03925 0.0202 0" size="0.05125 0.0322 0.012"/>
            <geom pos="0.1047 0.02 0.00345" size="0.0142 0.0282 0.01845"/>
            <geom pos="0.132 0.0183 0.0052" size="0.0131 0.0198 0.0124"/>
            <geom class="axle" pos="0 0.0202 0" size="0.0175 0.034"/>
            <body name="wrist" pos="0.1349 0 0.0052">
              <joint name="wrist_flex" axis="0 1 0" range="-95 95"/>
              <inertial pos="0.039 0.028 0" mass="0.079" diaginertia="5e-5 5e-5 5e-5"/>
              <geom pos="0.005 0.02205 0" size="0.017 0.03105 0.012"/>
              <geom pos="0.04395 0.02215 0.00215" size="0.02195 0.03115 0.01785"/>
              <geom class="axle" pos="0 0.022 0" size="0.0175 0.033"/>
              <body name="gripper" pos="0.0611 0.0181 0">
                <joint name="wrist_roll" axis="-1 0 0" range="-157.2 162.7" ref="2.789"/>
                <inertial pos="0.025 0 0" mass="0.087" diaginertia="5e-5 5e-5 5e-5"/>
                <geom pos="0.00195 -0.0054 -0.00375" size="0.00295 0.0174 0.01575"/>
                <geom pos="0.0212 -0.002 0.0052" size="0.0163 0.026 0.0252"/>
                <geom pos="0.0212 0 -0.0276" size="0.0163 0.0194 0.0076"/>
                <geom pos="0.04475 -0.00025 -0.02425" size="0.00725 0.01575 0.01095"/>
                <geom pos="0.0585 -0.0002 -0.0218" size="0.0065 0.0102 0.0102"/>
                <geom pos="0.075 -0.0002 -0.0186" size="0.01 0.0087 0.0087"/>
                <geom pos="0.08965 -0.0002 -0.01495" size="0.00465 0.0072 0.00505"/>
                <geom pos="0.0994 -0.0002 -0.01225" size="0.0051 0.006 0.00435"/>
                <site name="tool" pos="0.098127 -0.000218 -0.0079"/>
                <site name="fingertip" pos="0.1009 -0.0002 -0.0104" size="0.0036"/>
                <body name="jaw" pos="0.0234 0.0188 0.0202">
                  <joint name="gripper" axis="0 -1 0" range="-10 100"/>
                  <inertial pos="0.03 -0.019 -0.002" mass="0.012" diaginertia="5e-5 5e-5 5e-5"/>
                  <geom pos="0.00625 -0.0189 0" size="0.01625 0.024 0.01"/>
                  <geom pos="0.03225 -0.0189 -0.0003" size="0.00975 0.013 0.008"/>
                  <geom pos="0.0519 -0.0189 -0.0013" size="0.0099 0.0086 0.007"/>
                  <geom pos="0.0668 -0.0189 -0.00385" size="0.005 0.0072 0.00645"/>
                  <geom pos="0.0769 -0.0189 -0.0073" size="0.0051 0.0059 0.005"/>
                  <site name="jaw_pad" pos="0.077 -0.019 -0.0123"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
