assess_task("feasible", "Nothing has to move.")
camera, seen = "observe" in state()["callable"], []
introspect()
if camera:
    seen += observe()["data"].get("detections", [])  # type: ignore
read = state()
check(not read.get("fault") and not read.get("moving"), "The robot can be read, and has finished looking.")
labels = ", ".join(sorted({each["label"] for each in seen})) or "nothing"
declare_success(f"{f'Detected: {labels}.' if camera else 'It has no camera.'} Now: {read['reading']}.")
