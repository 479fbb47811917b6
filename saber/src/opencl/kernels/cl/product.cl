// Matrix products and convolutions. A convolution's row is a pixel, which reads its channels at each of the taps.
//
// A panel of the second input has DEPTH_RUN rows for each step of each tap. The SLICES of a group share out the depth,
// so that a small result still keeps a device busy.
//
// Partial sums are of the type FACTOR. Those IN_HALVES are carried to the sums after each slab or each BURST of steps.
// A burst also lies within one block of quantized weights.

// Padding has no zero point. Channels past the last need no care, as their weights are zero.
#define CENTRED(x, exists) (FACTOR)((x) - ((exists) ? zero_point : 0))
#define ADD_PRODUCT(left, right) partials[row][run] = MULTIPLY_ADD(left, right, partials[row][run])
#define CARRY EACH_ROW EACH_RUN sums[row][run] += CONVERT(WIDE, partials[row][run]), partials[row][run] = 0

kernel GROUP_OF(ITEMS) void ENTRY(
    ENTRY_BUFFERS, Places start, Places ends, Walk tiles, Walk rows, Axis line, Axis channel, Axis steps
#if HAS_TAPS
    , Walk taps
#endif
) {
#if !HAS_TAPS
    const Walk taps = {.count = 1};
#endif
    const int item = get_local_id(0), across = item % ACROSS, down = item / ACROSS % DOWN;
    const int slice = item / (ACROSS * DOWN);
    const Places tile = tile_at(start, tiles, rows);
    const int pitch = steps.size * DEPTH_RUN, depth = taps.count * pitch;
    const Panel panel = panel_at(in1 + tile.of[1], depth, line.size, tile.of[LINE]);
    const WIDE zero_point = ZERO_POINT;
    typedef VECTOR_OF(FACTOR) factors;
    factors partials[ROWS][RUNS];
    wides sums[ROWS][RUNS];
    EACH_ROW EACH_RUN partials[row][run] = 0, sums[row][run] = 0;

#if STAGED_STEPS
    // The group copies a slab of both inputs to local memory, and fetches the next slab while it multiplies.
#define SLAB (STAGED_STEPS * VECTOR)
#define EACH_LOAD(count) UNROLL for (int load = 0, own = item; load < CEIL(count, ITEMS); load++, own += ITEMS)
#define EACH_LEFT EACH_LOAD(TILE_ROWS * STAGED_STEPS)
#define EACH_RIGHT EACH_LOAD(SLAB * TILE_RUNS)
    // The spare vector spreads a column over the banks.
    local factors lefts[SLAB][TILE_ROWS / VECTOR + 1], rights[SLAB][TILE_RUNS];
    Places sources[CEIL(TILE_ROWS * STAGED_STEPS, ITEMS)];
    FACTOR next_lefts[CEIL(TILE_ROWS * STAGED_STEPS, ITEMS)][VECTOR];
    factors next_rights[CEIL(SLAB * TILE_RUNS, ITEMS)];
    EACH_LEFT sources[load] = row_at(tile, rows, own / STAGED_STEPS);

    for (int fetched = 0; fetched < depth + SLAB; fetched += SLAB) {
        const int step = fetched / VECTOR + item % STAGED_STEPS, tap = quotient(step, steps);
        const int first = (step - tap * steps.size) * VECTOR;
        EACH_LEFT {
            const Places at = along(advance(sources[load], taps, tap), channel, first);
            const bool exists = step * VECTOR < depth && is_inside(at, ends, ROW + 1);
            main_value run[VECTOR];
            read_main(run, in0, at.of[0], channel.strides[0], exists ? channel.size - first : 0);
            EACH_LANE next_lefts[load][lane] = CENTRED(run[lane], exists);
        }
        EACH_RIGHT {
            const int k = fetched + own / TILE_RUNS, run = own % TILE_RUNS;
            next_rights[load] = k < depth ? CONVERT(FACTOR, weights_at(panel, k, run, block_at(panel, k, run))) : 0;
        }
        if (fetched > 0) {
            UNROLL for (int turn = 0; turn < SLAB / SLICES; turn++) {
                const int k = turn * SLICES + slice;
                FACTOR left[ROWS];
                UNROLL for (int part = 0; part < ROWS / VECTOR; part++)
                    vstore(lefts[k][down * (ROWS / VECTOR) + part], part, left);
                EACH_RUN {
                    const factors right = rights[k][run * ACROSS + across];
                    EACH_ROW ADD_PRODUCT(left[row], right);
                }
            }
            if (IN_HALVES) CARRY;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH_LEFT if (own < TILE_ROWS * STAGED_STEPS) {
            const int k = own % STAGED_STEPS * VECTOR;
            EACH_LANE ((local FACTOR *)lefts[k + lane])[own / STAGED_STEPS] = next_lefts[load][lane];
        }
        EACH_RIGHT if (own < SLAB * TILE_RUNS) rights[own / TILE_RUNS][own % TILE_RUNS] = next_rights[load];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#else
    // Each item reads what it needs through the cache.
    Places sources[ROWS];
    EACH_ROW sources[row] = row_at(tile, rows, down * ROWS + row);
    const int own_taps = tile.of[ROW] + down * ROWS < rows.count ? taps.count : 0;
    for (int tap = 0; tap < own_taps; tap++) {
        int places[ROWS];
        bool exists[ROWS];
        EACH_ROW {
            const Places at = advance(sources[row], taps, tap);
            exists[row] = is_inside(at, ends, ROW + 1);
            places[row] = at.of[0];
        }
        for (int burst = slice * BURST; burst < steps.size; burst += SLICES * BURST) {
            Block blocks[RUNS];
            EACH_RUN blocks[run] = block_at(panel, burst * DEPTH_RUN, run * ACROSS + across);
            const int own_steps = BURST == 1 ? 1 : min(BURST, steps.size - burst);
            for (int turn = 0; turn < own_steps; turn++) {
                const int first = (burst + turn) * DEPTH_RUN;
                main_value left[ROWS][DEPTH_RUN];
                EACH_ROW {
                    const int at = places[row] + first * channel.strides[0];
#if DEPTH_RUN == 1
                    left[row][0] = exists[row] ? decode_main(in0[at]) : 0;
#else
                    read_main(left[row], in0, at, channel.strides[0], exists[row] ? channel.size - first : 0);
#endif
                }
                UNROLL for (int k = 0; k < DEPTH_RUN; k++) EACH_RUN {
                    const int row_of_panel = tap * pitch + first + k, own = run * ACROSS + across;
                    const factors right = CONVERT(FACTOR, weights_at(panel, row_of_panel, own, blocks[run]));
                    EACH_ROW ADD_PRODUCT(CENTRED(left[row][k], exists[row]), right);
                }
            }
            if (IN_HALVES) CARRY;
        }
    }
#endif
    if (!IN_HALVES) CARRY;

#if SLICES > 1
    local wides parts[ROWS][RUNS][ITEMS / 2];
    for (int kept = ITEMS / 2; kept >= DOWN * ACROSS; kept /= 2) {
        if (item >= kept && item < 2 * kept) EACH_ROW EACH_RUN parts[row][run][item - kept] = sums[row][run];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < kept) EACH_ROW EACH_RUN sums[row][run] += parts[row][run][item];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
#endif

    // A copy, so that a loop which stays rolled does not push the sums out of their registers.
    wides totals[ROWS][RUNS];
    EACH_ROW EACH_RUN totals[row][run] = sums[row][run];
    const int own_rows = slice == 0 ? rows.count - tile.of[ROW] - down * ROWS : 0;
    IN_REGISTERS for (int row = 0; row < ROWS; row++) {
        const Places first = row_at(tile, rows, down * ROWS + row);
        IN_REGISTERS for (int run = 0; run < RUNS; run++) {
            const int own = run * ACROSS + across;
            const Places at = along(first, line, own * VECTOR);
            if (row < own_rows && left_on(line, at) > 0) {
                wides total = totals[row][run];
#if IN_HALVES
                if (!are_trusted(total)) total = sum_in_floats(in0, first, ends, taps, channel, panel, pitch, own);
#endif
                finish(total, at, line, PASS_BUFFERS);
            }
        }
    }
}
