assess_task("feasible", "Only the head moves.")
camera, seen = "observe" in state()["callable"], []
for way in ("left", "right", "center"):
    gaze(direction=way)
    if camera:
        seen += observe()["data"].get("detections", [])  # type: ignore
quack()
read = state()
check(not read.get("fault") and not read.get("moving"), "The robot can be read, and has finished looking.")
labels = ", ".join(sorted({each["label"] for each in seen})) or "nothing"
declare_success(f"{f'Detected: {labels}.' if camera else 'It has no camera.'} Now: {read['reading']}.")
