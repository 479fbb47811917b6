// What products and attention share: a group of DOWN × ACROSS × SLICES items, each with ROWS × RUNS vectors of sums.
// The second coordinate is the row, and a product's later ones are the position in the image.

#define ROW (LINE + 1)
#define ITEMS (DOWN * ACROSS * SLICES)
#define TILE_ROWS (DOWN * ROWS)
#define TILE_RUNS (ACROSS * RUNS)
#define EACH_ROW UNROLL for (int row = 0; row < ROWS; row++)
#define EACH_RUN UNROLL for (int run = 0; run < RUNS; run++)
#define CEIL(a, b) ((a + b - 1) / (b))

// A spare group gets a tile below the last row. It must not just return: PoCL 3 then miscompiles the barriers.
INLINE Places tile_at(Places start, Walk tiles, Walk rows) {
    Places tile = advance(start, tiles, min(group_number(), tiles.count - 1));
    tile.of[ROW] = group_number() < tiles.count ? tile.of[ROW] : rows.count;
    return tile;
}

// A row of the tile. One past the last reads as the last, so that loads need no test.
INLINE Places row_at(Places tile, Walk rows, int row) {
    return advance(tile, rows, min(tile.of[ROW] + row, rows.count - 1));
}
