// Reads the second input of a product, which is packed in panels of PANEL columns.
//
// If CODE_BITS is defined, it is a matrix of codes that stand for floats. After all of its panels come those of a grid,
// with a row of scales and a row of zero points for each BLOCK_ROWS rows.

#define PANEL_RUNS (PANEL / VECTOR)
typedef JOIN(WEIGHT, _stored) weight_stored;

#ifdef CODE_BITS
typedef JOIN(GRID, _stored) grid_stored;
typedef struct { global const weight_stored *weights; global const grid_stored *grid; } Panel;
typedef struct { floats scales, zeros; } Block;

INLINE Panel panel_at(global const weight_stored *matrix, int depth, int columns, int column) {
    const int rows = depth / (8 / CODE_BITS), grid_rows = 2 * ((depth - 1) / BLOCK_ROWS + 1);
    global const grid_stored *grid = (global const grid_stored *)(matrix + CEIL(columns, PANEL) * PANEL * rows);
    const int within = column % PANEL, before = column - within;
    return (Panel){matrix + before * rows + within, grid + before * grid_rows + within};
}

INLINE Block block_at(Panel panel, int k, int run) {
    const int scales = k / BLOCK_ROWS * 2 * PANEL_RUNS + run;
    return (Block){LOAD(GRID, panel.grid, scales), LOAD(GRID, panel.grid, scales + PANEL_RUNS)};
}

INLINE floats weights_at(Panel panel, int k, int run, Block block) {
#if CODE_BITS == 8
    const VECTOR_OF(int) codes = LOAD(WEIGHT, panel.weights, k * PANEL_RUNS + run);
#else
    const int sign = (weight_stored)-1 < 0 ? 8 : 0;
    const VECTOR_OF(int) pairs = LOAD(WEIGHT, panel.weights, (k >> 1) * PANEL_RUNS + run);
    const VECTOR_OF(int) codes = ((pairs >> (k & 1) * 4 & 15) ^ sign) - sign;
#endif
    return (CONVERT(float, codes) - block.zeros) * block.scales;
}
#else
typedef global const weight_stored *Panel;
typedef int Block;

INLINE Panel panel_at(global const weight_stored *matrix, int depth, int columns, int column) {
    return matrix + column / PANEL * PANEL * depth + column % PANEL;
}

#define block_at(panel, k, run) 0
#define weights_at(panel, k, run, block) LOAD(WEIGHT, panel, (k) * PANEL_RUNS + (run))
#endif
