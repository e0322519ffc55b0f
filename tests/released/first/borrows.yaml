op: tile_reverse
cases:
  - {name: mine, vars: {n: 128, tile: 64, dtype: int32}}
