"""Line charts and sparklines in terminal characters."""
