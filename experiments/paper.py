"""The paper's own figures (Pan, Tao and Ai, 2020). We did not measure these."""

CATEGORIES = ("video_games", "movies_and_tv", "electronics")
# Users, items, ratings. The sparsity is as printed, where Electronics' 0.0086% is cut short.
SPARSITY = {"video_games": "0.042%", "movies_and_tv": "0.029%", "electronics": "0.008%"}
TABLE_1 = {
    "video_games": (29_676, 22_995, 286_985),
    "movies_and_tv": (176_262, 42_228, 2_168_289),
    "electronics": (438_659, 121_073, 4_566_967),
}
TABLE_2 = {
    "video_games": {"stats": 1.321, "pmf": 1.168, "hft": 1.095, "deepconn": 1.102, "r3": 1.070},
    "movies_and_tv": {"stats": 1.049, "pmf": 1.019, "hft": 1.000, "deepconn": 1.002, "r3": 0.974},
    "electronics": {"stats": 1.213, "pmf": 1.256, "hft": 1.184, "deepconn": 1.193, "r3": 1.178},
}
# Microseconds an entry on a 1080 Ti: DeepCoNN, R3.
TABLE_3 = {"video_games": (199, 0.428), "movies_and_tv": (229, 0.418), "electronics": (230, 0.418)}
