// Times CUB's DeviceRadixSort on uniform random keys, for sort_compare.py.
//
//   nvcc -O3 -arch=native bench/sort_cub.cu -o build/sort_cub
//   build/sort_cub LOG2_COUNT...
//
// Prints a JSON object for each kind and count. As in sort_bench.c, a copy restores the keys before each sort. CUB is
// timed in three ways, and its best is the one compared.
#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <cub/device/device_radix_sort.cuh>

static void check(cudaError_t result) {
    if (result != cudaSuccess) {
        fprintf(stderr, "sort_cub: %s\n", cudaGetErrorString(result));
        exit(1);
    }
}

template <class Key> __global__ void fill(Key *keys, int count) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    uint64_t z = (i + 1ULL) * 0x9E3779B97F4A7C15; // SplitMix64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    if (i < count)
        keys[i] = Key(z ^ z >> 31);
}

template <class Item> struct device_array {
    Item *items;
    explicit device_array(size_t count) {
        check(cudaMalloc(&items, count * sizeof(Item)));
    }
    ~device_array() {
        cudaFree(items);
    }
};

struct graph {
    cudaGraphExec_t launchable;
    template <class Work> graph(cudaStream_t stream, int repeats, Work work) {
        cudaGraph_t captured;
        check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        for (int i = 0; i < repeats; i++)
            work();
        check(cudaStreamEndCapture(stream, &captured));
        check(cudaGraphInstantiate(&launchable, captured));
        check(cudaGraphDestroy(captured));
    }
    ~graph() {
        cudaGraphExecDestroy(launchable);
    }
};

// The median microseconds that `work` takes after `prepare`, with all the runs queued ahead.
template <class Prepare, class Work> double median_time(cudaStream_t stream, int runs, Prepare prepare, Work work) {
    std::vector<cudaEvent_t> events(2 * runs);
    std::vector<float> times(runs);
    for (cudaEvent_t &event : events)
        check(cudaEventCreate(&event));
    for (int run = 0; run < runs; run++) {
        prepare();
        check(cudaEventRecord(events[2 * run], stream));
        work();
        check(cudaEventRecord(events[2 * run + 1], stream));
    }
    check(cudaStreamSynchronize(stream));
    for (int run = 0; run < runs; run++)
        check(cudaEventElapsedTime(&times[run], events[2 * run], events[2 * run + 1]));
    for (cudaEvent_t event : events)
        check(cudaEventDestroy(event));
    std::sort(times.begin(), times.end());
    return 1000.0 * times[runs / 2];
}

template <class Key> void measure(cudaStream_t stream, const char *kind, bool pairs, int count, double warming) {
    const int RUNS = 31, CHAIN = 8;
    device_array<Key> source(count), keys(count), other_keys(count);
    device_array<uint32_t> values(count), other_values(count);
    fill<<<(count + 255) / 256, 256, 0, stream>>>(source.items, count);
    fill<<<(count + 255) / 256, 256, 0, stream>>>(values.items, count);
    size_t scratch_size = 0;
    Key *sorted = nullptr;
    auto sort_with = [&](void *scratch) {
        cub::DoubleBuffer<Key> k(keys.items, other_keys.items);
        cub::DoubleBuffer<uint32_t> v(values.items, other_values.items);
        const int bits = 8 * sizeof(Key);
        check(pairs ? cub::DeviceRadixSort::SortPairs(scratch, scratch_size, k, v, count, 0, bits, stream)
                    : cub::DeviceRadixSort::SortKeys(scratch, scratch_size, k, count, 0, bits, stream));
        sorted = k.Current();
    };
    sort_with(nullptr);
    device_array<char> scratch(scratch_size);
    auto restore = [&] {
        check(cudaMemcpyAsync(keys.items, source.items, count * sizeof(Key), cudaMemcpyDeviceToDevice, stream));
    };
    auto sort = [&] { sort_with(scratch.items); };
    auto launcher = [&](const graph &g) { return [&] { check(cudaGraphLaunch(g.launchable, stream)); }; };

    // A GPU slows its clock while it idles.
    auto start = std::chrono::steady_clock::now();
    while (std::chrono::steady_clock::now() - start < std::chrono::duration<double>(warming))
        median_time(stream, RUNS, restore, sort);

    double launched = median_time(stream, RUNS, restore, sort);
    graph one(stream, 1, sort), copies(stream, CHAIN, restore), both(stream, CHAIN, [&] { restore(), sort(); });
    double as_graph = median_time(stream, RUNS, restore, launcher(one));
    // A chain of sorts in one graph, less its copies, leaves out the cost of launching and of the events.
    double copying = median_time(stream, 7, [] {}, launcher(copies));
    double chained = (median_time(stream, 7, [] {}, launcher(both)) - copying) / CHAIN;

    std::vector<Key> result(count);
    check(cudaMemcpy(result.data(), sorted, count * sizeof(Key), cudaMemcpyDeviceToHost));
    if (!std::is_sorted(result.begin(), result.end()))
        check(cudaErrorUnknown);
    printf("{\"kind\": \"%s\", \"count\": %d, \"us\": %.1f, \"launched_us\": %.1f, \"graph_us\": %.1f, "
           "\"chained_us\": %.1f, \"cub\": %d}\n",
           kind, count, std::min({launched, as_graph, chained}), launched, as_graph, chained, CUB_VERSION);
}

int main(int argc, char **argv) {
    cudaStream_t stream;
    check(cudaStreamCreate(&stream));
    for (int i = 1; i < argc; i++) {
        int count = 1 << std::clamp(atoi(argv[i]), 0, 29);
        measure<uint32_t>(stream, "u32", false, count, i == 1 ? 1 : 0.1);
        measure<uint32_t>(stream, "u32 pairs", true, count, 0.1);
        measure<uint64_t>(stream, "u64", false, count, 0.1);
    }
    return 0;
}
