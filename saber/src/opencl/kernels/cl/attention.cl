// Attention with no matrix of scores in global memory. A group takes a tile of queries through all the keys, a block at
// a time, and scales what it has summed whenever a block raises a row's peak. The line is the axis of the keys.

#define COLUMN (ROW + 1)
#define KEYS (TILE_RUNS * VECTOR)
// The depth of the keys that is in local memory at a time.
#define SLAB 16
#define EACH_VALUE_RUN UNROLL for (int run = 0; run < VALUE_RUNS; run++)

kernel GROUP_OF(ITEMS) void ENTRY(
    ENTRY_BUFFERS, Places start, Walk tiles, Walk rows, Axis line, Axis depth, Axis width
) {
    // The spare vectors spread a column over the banks.
    local floats keys[SLAB][TILE_RUNS + 1], weights[TILE_ROWS][TILE_RUNS + 1];
    local float shared[TILE_ROWS][ACROSS];
    const int item = get_local_id(0), across = item % ACROSS, top = item / ACROSS * ROWS;
    const Places tile = tile_at(start, tiles, rows);
    Places queries[ROWS];
    float peaks[ROWS], totals[ROWS];
    floats sums[ROWS][VALUE_RUNS];
    EACH_ROW {
        queries[row] = row_at(tile, rows, top + row);
        peaks[row] = -INFINITY;
        totals[row] = 0.0f;
        EACH_VALUE_RUN sums[row][run] = 0.0f;
    }

    for (int block = 0; block < line.size; block += KEYS) {
        floats scores[ROWS][RUNS];
        EACH_ROW EACH_RUN scores[row][run] = 0.0f;
        for (int slab = 0; slab < depth.size; slab += SLAB) {
            for (int own = item; own < KEYS * SLAB / VECTOR; own += ITEMS) {
                const int key = own / (SLAB / VECTOR), k = own % (SLAB / VECTOR) * VECTOR;
                const int at = along(along(tile, line, block + key), depth, slab + k).of[1];
                float run[VECTOR];
                read_main(run, in1, at, depth.strides[1], block + key < line.size ? depth.size - slab - k : 0);
                EACH_LANE ((local float *)keys[k + lane])[key] = run[lane];
            }
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int k = 0; k < SLAB; k += VECTOR) {
                float query[ROWS][VECTOR];
                EACH_ROW {
                    const int at = along(queries[row], depth, slab + k).of[0];
                    read_main(query[row], in0, at, depth.strides[0], depth.size - slab - k);
                }
                EACH_LANE EACH_RUN {
                    const floats key = keys[k + lane][run * ACROSS + across];
                    EACH_ROW scores[row][run] += query[row][lane] * key;
                }
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }

        EACH_ROW EACH_RUN weights[top + row][run * ACROSS + across] = scores[row][run];
        IN_REGISTERS for (int row = 0; row < ROWS; row++) {
            float peak = -INFINITY;
            for (int own = across; own < TILE_RUNS; own += ACROSS) {
                const Places at = along(queries[row], line, block + own * VECTOR);
                float run[VECTOR];
                evaluate(run, weights[top + row][own], at, line, PASS_BUFFERS);
                EACH_LANE {
                    run[lane] = lane < left_on(line, at) ? run[lane] : -INFINITY;
                    peak = run[lane] > peak ? run[lane] : peak;
                }
                weights[top + row][own] = vload(0, run);
            }
            shared[top + row][across] = peak;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        EACH_ROW {
            float peak = peaks[row];
            for (int other = 0; other < ACROSS; other++) peak = fmax(peak, shared[top + row][other]);
            const float shift = peak == -INFINITY ? 0.0f : peak, decay = exp(peaks[row] - shift);
            floats powers = 0.0f;
            for (int own = across; own < TILE_RUNS; own += ACROSS)
                powers += weights[top + row][own] = exp(weights[top + row][own] - shift);
            float run[VECTOR];
            vstore(powers, 0, run);
            peaks[row] = peak;
            totals[row] *= decay;
            EACH_LANE totals[row] += run[lane];
            EACH_VALUE_RUN sums[row][run] *= decay;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int key = 0; key < min(KEYS, line.size - block); key++) EACH_VALUE_RUN {
            const Places at = along(along(tile, line, block + key), width, (run * ACROSS + across) * VECTOR);
            const floats value = read_wides(in2, at.of[2], width.strides[2], width.size - at.of[COLUMN]);
            EACH_ROW sums[row][run] += ((local const float *)weights[top + row])[key] * value;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    EACH_ROW shared[top + row][across] = totals[row];
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_ROW if (tile.of[ROW] + top + row < rows.count) {
        float total = 0.0f;
        for (int other = 0; other < ACROSS; other++) total += shared[top + row][other];
        const bool is_zero = line.size == 0 || (ZEROES_NAN && !(total > 0.0f));
        EACH_VALUE_RUN {
            const Places at = along(queries[row], width, (run * ACROSS + across) * VECTOR);
            float answer[VECTOR];
            vstore(is_zero ? (floats)0.0f : sums[row][run] / total, 0, answer);
            write_result(answer, out, at.of[OUT], width.strides[OUT], width.size - at.of[COLUMN]);
        }
    }
}
