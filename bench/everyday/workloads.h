// The host's side of the everyday kernels: inputs, launch and verification. The includer supplies Buffer, Extent and
// LAUNCH. Sizes are multiples of 256, or of 32 where they are the side of a square.
#pragma once

#include <algorithm>
#include <numeric>

namespace bench {

inline void saxpy(int n) {
  const std::vector<float> x = random_floats(n), y = random_floats(n);
  Buffer<float> device_x(x), device_y(n);
  measure([&] { device_y.write(y); }, [&] { LAUNCH(saxpy, n / 256, 256, n, 2.0F, device_x.get(), device_y.get()); });
  const std::vector<float> result = device_y.read();
  verify_all(n, [&](int i) { return result[i] == (2 * x[i]) + y[i]; });
}

inline void matmul(int n) {
  const std::vector<float> a = random_floats(n * n), b = random_floats(n * n);
  Buffer<float> device_a(a), device_b(b), device_c(n * n);
  measure([&] {
    LAUNCH(matmul, Extent(n / 16, n / 16), Extent(16, 16), n, device_a.get(), device_b.get(), device_c.get());
  });
  const std::vector<float> c = device_c.read();
  verify_spread(n * n, [&](int i) {
    double sum = 0;
    for (int k = 0; k < n; ++k) sum += a[(i / n * n) + k] * b[(k * n) + (i % n)];
    return near(c[i], sum);
  });
}

inline void reduction(int n) {
  const std::vector<float> in = random_floats(n);
  Buffer<float> device_in(in), device_sums(n / 256);
  measure([&] { LAUNCH(reduction, n / 256, 256, n, device_in.get(), device_sums.get()); });
  const std::vector<float> sums = device_sums.read();
  verify_all(n / 256, [&](int i) { return near(sums[i], std::reduce(&in[i * 256], &in[i * 256] + 256, 0.0)); });
}

inline void scan(int n) {
  const std::vector<int> in = random_ints(n, 100);
  Buffer<int> device_in(in), device_out(n);
  measure([&] { LAUNCH(scan, n / 256, 256, device_in.get(), device_out.get()); });
  const std::vector<int> out = device_out.read();
  verify_all(n, [&](int i) { return out[i] == in[i] + (i % 256 == 0 ? 0 : out[i - 1]); });
}

inline void histogram(int n) {
  const std::vector<int> in = random_ints(n, 256);
  Buffer<int> device_in(in), device_bins(256);
  measure([&] { device_bins.clear(); },
          [&] { LAUNCH(histogram, (n + 4095) / 4096, 256, n, device_in.get(), device_bins.get()); });
  std::vector<int> bins(256);
  for (const int value : in) ++bins[value];
  require(device_bins.read() == bins, "wrong result");
}

inline void stencil(int n) {
  const std::vector<float> in = random_floats(n * n);
  Buffer<float> device_in(in), device_out(n * n);
  measure([&] { LAUNCH(stencil, Extent(n / 32, n / 8), Extent(32, 8), n, device_in.get(), device_out.get()); });
  const std::vector<float> out = device_out.read();
  verify_all(n * n, [&](int i) {
    const bool edge = i < n || i >= n * (n - 1) || i % n == 0 || i % n == n - 1;
    return near(out[i], edge ? in[i] : 0.2 * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]));
  });
}

inline void transpose(int n) {
  const std::vector<float> in = random_floats(n * n);
  Buffer<float> device_in(in), device_out(n * n);
  measure([&] { LAUNCH(transpose, Extent(n / 32, n / 32), Extent(32, 8), n, device_in.get(), device_out.get()); });
  const std::vector<float> out = device_out.read();
  verify_all(n * n, [&](int i) { return out[i] == in[(i % n * n) + (i / n)]; });
}

inline void convolution(int n) {
  const std::vector<float> in = random_floats(n + 16), weights = random_floats(17);
  Buffer<float> device_in(in), device_weights(weights), device_out(n);
  measure([&] { LAUNCH(convolution, n / 256, 256, device_in.get(), device_weights.get(), device_out.get()); });
  const std::vector<float> out = device_out.read();
  verify_spread(n,
                [&](int i) { return near(out[i], std::inner_product(weights.begin(), weights.end(), &in[i], 0.0)); });
}

inline void nbody(int n) {
  std::vector<float4> bodies(n);
  for (float4& body : bodies) {
    const std::vector<float> values = random_floats(4);
    body = {values[0], values[1], values[2], values[3] / 64};
  }
  Buffer<float4> device_bodies(bodies);
  Buffer<float> device_pull(3 * n);
  measure([&] { LAUNCH(nbody, n / 128, 128, n, device_bodies.get(), device_pull.get()); });
  const std::vector<float> pull = device_pull.read();
  verify_spread(3 * n, [&](int i) {
    const float4 me = bodies[i % n];
    double sum = 0;
    for (const float4& other : bodies) {
      const double apart[] = {other.x - me.x, other.y - me.y, other.z - me.z};
      const double square = std::inner_product(apart, apart + 3, apart, 0.01);
      sum += apart[i / n] * other.w / (square * std::sqrt(square));
    }
    return near(pull[i], sum, 1e-2);
  });
}

inline void black_scholes(int n) {
  const std::vector<float> price = random_floats(n, 5, 30), strike = random_floats(n, 1, 100);
  const std::vector<float> years = random_floats(n, 0.25F, 10);
  Buffer<float> device_price(price), device_strike(strike), device_years(years), device_call(n);
  measure([&] {
    LAUNCH(black_scholes, n / 256, 256, device_price.get(), device_strike.get(), device_years.get(), device_call.get());
  });
  const std::vector<float> call = device_call.read();
  const auto normal_cdf = [](double d) { return std::erfc(-d / std::sqrt(2)) / 2; };
  verify_spread(n, [&](int i) {
    const double spread = 0.3 * std::sqrt(years[i]), d = (std::log(price[i] / strike[i]) + (0.065 * years[i])) / spread;
    return near(call[i],
                (price[i] * normal_cdf(d)) - (strike[i] * std::exp(-0.02 * years[i]) * normal_cdf(d - spread)));
  });
}

inline void kmeans(int n) {
  constexpr int kClusters = 16, kFeatures = 8;
  const std::vector<float> points = random_floats(n * kFeatures), centres = random_floats(kClusters * kFeatures);
  Buffer<float> device_points(points), device_centres(centres);
  Buffer<int> device_nearest(n);
  measure([&] {
    LAUNCH(kmeans, n / 256, 256, n, kClusters, kFeatures, device_points.get(), device_centres.get(),
           device_nearest.get());
  });
  const std::vector<int> nearest = device_nearest.read();
  verify_spread(n, [&](int i) {
    std::vector<double> distances(kClusters);
    for (int k = 0; k < kClusters * kFeatures; ++k) {
      distances[k / kFeatures] += std::pow(points[(k % kFeatures * n) + i] - centres[k], 2);
    }
    return near(distances.at(nearest[i]), *std::min_element(distances.begin(), distances.end()), 1e-5);
  });
}

inline void mandelbrot(int n) {
  Buffer<int> device_counts(n * n);
  measure([&] { LAUNCH(mandelbrot, Extent(n / 32, n / 8), Extent(32, 8), n, device_counts.get()); });
  const std::vector<int> counts = device_counts.read();
  // Rounding decides the count at a few points on the set's edge.
  int different = 0;
  verify_spread(n * n, [&](int i) {
    const int row = i / n;
    const double real = (3.0 * (i % n) / n) - 2, imaginary = (3.0 * row / n) - 1.5;
    int count = 0;
    for (double x = 0, y = 0; count < 256 && (x * x) + (y * y) <= 4; ++count) {
      const double next = (x * x) - (y * y) + real;
      y = (2 * x * y) + imaginary;
      x = next;
    }
    different += count != counts[i] ? 1 : 0;
    return different < 20;
  });
}

inline void spmv(int n) {
  std::vector<int> starts{0};
  for (const int length : random_ints(n, 32)) starts.push_back(starts.back() + length + 1);
  const std::vector<int> columns = random_ints(starts.back(), n);
  const std::vector<float> values = random_floats(starts.back()), x = random_floats(n);
  Buffer<int> device_starts(starts), device_columns(columns);
  Buffer<float> device_values(values), device_x(x), device_y(n);
  measure([&] {
    LAUNCH(spmv, n / 256, 256, device_starts.get(), device_columns.get(), device_values.get(), device_x.get(),
           device_y.get());
  });
  const std::vector<float> y = device_y.read();
  verify_all(n, [&](int row) {
    double sum = 0;
    for (int k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * x[columns[k]];
    return near(y[row], sum);
  });
}

inline void bitonic(int n) {
  const std::vector<int> keys = random_ints(n, 1 << 30);
  Buffer<int> device_keys(n);
  measure([&] { device_keys.write(keys); }, [&] { LAUNCH(bitonic, n / 256, 256, device_keys.get()); });
  const std::vector<int> sorted = device_keys.read();
  verify_spread(n / 256, [&](int tile) {
    std::vector<int> expected(&keys[tile * 256], &keys[tile * 256] + 256);
    std::sort(expected.begin(), expected.end());
    return std::equal(expected.begin(), expected.end(), &sorted[tile * 256]);
  });
}

inline void binary_search(int n) {
  std::vector<int> sorted = random_ints(n, 100);
  std::partial_sum(sorted.begin(), sorted.end(), sorted.begin());
  const std::vector<int> keys = random_ints(n, sorted.back());
  Buffer<int> device_sorted(sorted), device_keys(keys), device_places(n);
  measure([&] { LAUNCH(binary_search, n / 256, 256, n, device_sorted.get(), device_keys.get(), device_places.get()); });
  const std::vector<int> places = device_places.read();
  verify_spread(
      n, [&](int i) { return places[i] == std::lower_bound(sorted.begin(), sorted.end(), keys[i]) - sorted.begin(); });
}

inline int run_everyday(int argc, char** argv) {
  return run_workload(argc, argv,
                      {{"saxpy", saxpy},
                       {"matmul", matmul},
                       {"reduction", reduction},
                       {"scan", scan},
                       {"histogram", histogram},
                       {"stencil", stencil},
                       {"transpose", transpose},
                       {"convolution", convolution},
                       {"nbody", nbody},
                       {"black-scholes", black_scholes},
                       {"kmeans", kmeans},
                       {"mandelbrot", mandelbrot},
                       {"spmv", spmv},
                       {"bitonic", bitonic},
                       {"binary-search", binary_search}});
}

}  // namespace bench
