# For builds on Dataflow. Beam's own options go on the command line: see docs/dataflow.md.
backbone:
  # `auto` would follow the launcher's processor, which need not be like the workers'.
  # int8 needs x86 workers, and is fastest with VNNI.
  dtype: int8
# One object for each kept image costs more than labelling it. The manifest says where each image is.
export_images: false
