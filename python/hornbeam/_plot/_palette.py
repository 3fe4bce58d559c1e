"""Colors shared by the plots and the HTML report. This module does not import Matplotlib."""

BLUE, ORANGE, GRAY, DARK_GRAY = "#2f6fb0", "#d9622b", "#a5abb3", "#30343a"
CATEGORICAL_COLORS = (
    *(BLUE, ORANGE, "#3a9a68", "#8a5fbf"),
    *("#c9a227", "#c2477f", "#3aa6b9", "#7a5a44"),
)
