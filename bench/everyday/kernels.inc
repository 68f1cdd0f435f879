// Everyday kernels, written once and compiled as both CUDA and OpenCL, so that the two do the same work in the same
// way. cuda.cu and prelude.cl define the words in capitals.

KERNEL void saxpy(int n, float a, GLOBAL const float* x, GLOBAL float* y) {
  int i = GLOBAL_X;
  if (i < n) y[i] = a * x[i] + y[i];
}

KERNEL void matmul(int n, GLOBAL const float* a, GLOBAL const float* b, GLOBAL float* c) {
  SHARED float tile_a[16][16];
  SHARED float tile_b[16][16];
  int x = THREAD_X, y = THREAD_Y, column = GLOBAL_X, row = GLOBAL_Y;
  float sum = 0;
  for (int start = 0; start < n; start += 16) {
    tile_a[y][x] = a[row * n + start + x];
    tile_b[y][x] = b[(start + y) * n + column];
    BARRIER();
#pragma unroll
    for (int k = 0; k < 16; ++k) sum += tile_a[y][k] * tile_b[k][x];
    BARRIER();
  }
  c[row * n + column] = sum;
}

KERNEL void reduction(int n, GLOBAL const float* in, GLOBAL float* sums) {
  SHARED float partial[256];
  int t = THREAD_X, i = GLOBAL_X;
  partial[t] = i < n ? in[i] : 0;
  BARRIER();
  for (int step = 128; step > 0; step /= 2) {
    if (t < step) partial[t] += partial[t + step];
    BARRIER();
  }
  if (t == 0) sums[BLOCK_X] = partial[0];
}

KERNEL void scan(GLOBAL const int* in, GLOBAL int* out) {
  SHARED int sums[256];
  int t = THREAD_X;
  sums[t] = in[GLOBAL_X];
  BARRIER();
  for (int step = 1; step < 256; step *= 2) {
    int before = t >= step ? sums[t - step] : 0;
    BARRIER();
    sums[t] += before;
    BARRIER();
  }
  out[GLOBAL_X] = sums[t];
}

KERNEL void histogram(int n, GLOBAL const int* in, GLOBAL int* bins) {
  SHARED int counts[256];
  counts[THREAD_X] = 0;
  BARRIER();
  for (int i = GLOBAL_X; i < n; i += GRID_THREADS_X) ATOMIC_ADD(&counts[in[i]], 1);
  BARRIER();
  ATOMIC_ADD(&bins[THREAD_X], counts[THREAD_X]);
}

KERNEL void stencil(int n, GLOBAL const float* in, GLOBAL float* out) {
  int x = GLOBAL_X, y = GLOBAL_Y, i = y * n + x;
  if (x > 0 && y > 0 && x < n - 1 && y < n - 1) {
    out[i] = 0.2f * (in[i] + in[i - 1] + in[i + 1] + in[i - n] + in[i + n]);
  } else {
    out[i] = in[i];
  }
}

KERNEL void transpose(int n, GLOBAL const float* in, GLOBAL float* out) {
  SHARED float tile[32][33];
  int x = THREAD_X, y = THREAD_Y, left = BLOCK_X * 32, top = BLOCK_Y * 32;
#pragma unroll
  for (int row = 0; row < 32; row += 8) tile[y + row][x] = in[(top + y + row) * n + left + x];
  BARRIER();
#pragma unroll
  for (int row = 0; row < 32; row += 8) out[(left + y + row) * n + top + x] = tile[x][y + row];
}

KERNEL void convolution(GLOBAL const float* padded, GLOBAL const float* weights, GLOBAL float* out) {
  SHARED float window[256 + 16];
  int t = THREAD_X, i = GLOBAL_X;
  window[t] = padded[i];
  if (t < 16) window[256 + t] = padded[i + 256];
  BARRIER();
  float sum = 0;
#pragma unroll
  for (int k = 0; k <= 16; ++k) sum += weights[k] * window[t + k];
  out[i] = sum;
}

KERNEL void nbody(int n, GLOBAL const float4* bodies, GLOBAL float* pull) {
  SHARED float4 tile[128];
  int i = GLOBAL_X;
  float4 me = bodies[i];
  float x = 0, y = 0, z = 0;
  for (int start = 0; start < n; start += 128) {
    tile[THREAD_X] = bodies[start + THREAD_X];
    BARRIER();
    for (int k = 0; k < 128; ++k) {
      float4 other = tile[k];
      float dx = other.x - me.x, dy = other.y - me.y, dz = other.z - me.z;
      float inverse = RSQRT(dx * dx + dy * dy + dz * dz + 0.01f);
      float strength = other.w * inverse * inverse * inverse;
      x += dx * strength;
      y += dy * strength;
      z += dz * strength;
    }
    BARRIER();
  }
  pull[i] = x;
  pull[n + i] = y;
  pull[2 * n + i] = z;
}

FUNCTION float normal_cdf(float d) {
  float k = 1 / (1 + 0.2316419f * FABS(d));
  float series = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
  float tail = 0.39894228f * EXP(-0.5f * d * d) * series;
  return d > 0 ? 1 - tail : tail;
}

KERNEL void black_scholes(GLOBAL const float* price, GLOBAL const float* strike, GLOBAL const float* years,
                          GLOBAL float* call) {
  int i = GLOBAL_X;
  float spread = 0.3f * SQRT(years[i]);
  float d = (LOG(price[i] / strike[i]) + 0.065f * years[i]) / spread;
  call[i] = price[i] * normal_cdf(d) - strike[i] * EXP(-0.02f * years[i]) * normal_cdf(d - spread);
}

KERNEL void kmeans(int n, int clusters, int features, GLOBAL const float* points, GLOBAL const float* centres,
                   GLOBAL int* nearest) {
  int i = GLOBAL_X, best = 0;
  float best_distance = 1e30f;
  for (int cluster = 0; cluster < clusters; ++cluster) {
    float distance = 0;
    for (int feature = 0; feature < features; ++feature) {
      float difference = points[feature * n + i] - centres[cluster * features + feature];
      distance += difference * difference;
    }
    if (distance < best_distance) {
      best_distance = distance;
      best = cluster;
    }
  }
  nearest[i] = best;
}

KERNEL void mandelbrot(int n, GLOBAL int* counts) {
  int column = GLOBAL_X, row = GLOBAL_Y, count = 0;
  float real = 3.0f * column / n - 2, imaginary = 3.0f * row / n - 1.5f, x = 0, y = 0;
  while (count < 256 && x * x + y * y <= 4) {
    float next = x * x - y * y + real;
    y = 2 * x * y + imaginary;
    x = next;
    ++count;
  }
  counts[row * n + column] = count;
}

KERNEL void spmv(GLOBAL const int* starts, GLOBAL const int* columns, GLOBAL const float* values,
                 GLOBAL const float* x, GLOBAL float* y) {
  int row = GLOBAL_X;
  float sum = 0;
  for (int k = starts[row]; k < starts[row + 1]; ++k) sum += values[k] * x[columns[k]];
  y[row] = sum;
}

KERNEL void bitonic(GLOBAL int* keys) {
  SHARED int tile[256];
  int t = THREAD_X;
  tile[t] = keys[GLOBAL_X];
  BARRIER();
  for (int run = 2; run <= 256; run *= 2) {
    for (int step = run / 2; step > 0; step /= 2) {
      int partner = t ^ step;
      if (partner > t) {
        int low = tile[t], high = tile[partner];
        if ((low > high) == ((t & run) == 0)) {
          tile[t] = high;
          tile[partner] = low;
        }
      }
      BARRIER();
    }
  }
  keys[GLOBAL_X] = tile[t];
}

KERNEL void binary_search(int n, GLOBAL const int* sorted, GLOBAL const int* keys, GLOBAL int* places) {
  int key = keys[GLOBAL_X], low = 0, high = n;
  while (low < high) {
    int middle = (low + high) / 2;
    if (sorted[middle] < key) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  places[GLOBAL_X] = low;
}
