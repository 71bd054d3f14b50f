// {{ fault.summary | comment }}
//
// {{ ("Found by ringcheck in %s." % (setting.library or "the library")) | comment }}
{% block usage %}{% endblock %}
// It exits with 0 if all is right, with 2 if it cannot start, and otherwise shows the fault.
{% if leak == "gpu" %}
// Run it on a GPU that nothing else uses, since it reads the memory of the whole device.
{% endif %}
{% if variables %}
//
// {{ ("These variables were set: " ~ variables) | comment }}
{% endif %}
{% if leak %}
#include <dirent.h>
#include <malloc.h>
{% endif %}
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
{% block includes %}{% endblock %}

#define RANKS {{ program.ranks }}
#define ROUNDS {{ program.rounds }}
#define HANG_SECONDS {{ hang_seconds }}

#define AT(offset) ((void *)((char *)memory + (offset)))
#define DATA(array) array, sizeof *array, sizeof array / sizeof *array

int rank;
{% block memory %}
void *memory;
{% endblock %}
{% block variables %}{% endblock %}
{% if declarations %}

{% endif %}
{% for line in declarations %}
{{ line }}
{% endfor %}

static void stop(int status, const char *format, ...) {
  char text[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fprintf(stderr, "rank %d: %s\n", rank, text);
{% block exit %}{% endblock %}
}

static void on_hang(int signal_number) {
  static const char text[] = "a rank hangs\n";
  (void)signal_number;
  _exit(write(2, text, sizeof text - 1) < 0 ? 3 : 1);
}
{% block helpers %}{% endblock %}
{% if "fill" in used %}

// Repeats the data through a buffer, from its element `first` on.
static void fill(size_t offset, size_t count, const void *data, size_t size, size_t period,
                 size_t first) {
  for (size_t i = 0; i < count; i++)
    memcpy(HOST(offset + i * size), (const char *)data + (first + i) % period * size, size);
}
{% endif %}
{% if "spoil" in used %}

// Gives an output the opposite of every right bit, so that an element that is left out shows.
static void spoil(size_t offset, size_t count, const void *data, size_t size, size_t period,
                  size_t first) {
  fill(offset, count, data, size, period, first);
  for (size_t i = 0; i < count * size; i++) *HOST(offset + i) ^= 0xff;
}
{% endif %}
{% if "expect" in used %}

static unsigned long long bits(const void *array, size_t index, size_t size) {
  unsigned long long value = 0;
  memcpy(&value, (const char *)array + index * size, size);
  return value;
}

// Where rounding allows several results, `high` holds the last bit pattern that is right.
static void expect(const char *what, size_t offset, size_t count, const void *data, size_t size,
                   size_t period, const void *high, size_t first) {
  for (size_t i = 0; i < count; i++) {
    unsigned long long got = bits(HOST(offset), i, size);
    unsigned long long low = bits(data, (first + i) % period, size);
    if (got < low || got > bits(high ? high : data, (first + i) % period, size))
      stop(1, "element %zu of %s is %#llx, not %#llx", i, what, got, low);
  }
}
{% endif %}
{% if "expect_bytes" in used %}

static void expect_bytes(const char *what, size_t offset, size_t size, int byte) {
  for (size_t i = 0; i < size; i++)
    if (*HOST(offset + i) != byte)
      stop(1, "byte %zu of %zu (%s) is %#x, not %#x", i, size, what, *HOST(offset + i), byte);
}
{% endif %}
{% if leak %}

static long long usage(void) {
{% if leak == "heap" %}
#if __GLIBC_PREREQ(2, 33)
  struct mallinfo2 heap = mallinfo2();
#else
  struct mallinfo heap = mallinfo();
#endif
  return heap.uordblks + heap.hblkhd;
{% elif leak == "mapped" %}
  long long pages = 0;
  FILE *file = fopen("/proc/self/statm", "r");
  if (!file || fscanf(file, "%*d %*d %*d %*d %*d %lld", &pages) != 1) stop(2, "/proc is missing");
  fclose(file);
  return pages * sysconf(_SC_PAGESIZE);
{% elif leak == "gpu" %}
  size_t free_bytes, total_bytes;
  GPU(MemGetInfo(&free_bytes, &total_bytes));
  return total_bytes - free_bytes;
{% else %}
  long long entries = 0;
  DIR *folder = opendir("/proc/self/{{ 'fd' if leak == 'descriptors' else 'task' }}");
  if (!folder) stop(1, "no descriptor is left");
  while (readdir(folder)) entries++;
  closedir(folder);
  return entries;
{% endif %}
}
{% endif %}

static void one_round(void) {
  alarm(HANG_SECONDS);
{% for line in round %}
{{ "  " ~ line if line }}
{% endfor %}
}

static void run(void) {
  signal(SIGALRM, on_hang);
  alarm(HANG_SECONDS);
{% for line in before %}
  {{ line }}
{% endfor %}
{% if leak %}
  // A cache or a pool stops growing. A leak shows in every stretch after the first.
  long long used[{{ stretches + 1 }}];
  int grows = 1;
  for (int stretch = 0; stretch <= {{ stretches }}; stretch++) {
    for (int i = 0; i < ROUNDS; i++) one_round();
    used[stretch] = usage();
    if (stretch && used[stretch] <= used[stretch - 1]) grows = 0;
  }
  if (grows && used[{{ stretches }}] - used[0] >= {{ min_growth }})
    stop(1, "it leaks %g {{ leak if leak in ('descriptors', 'threads') else 'bytes' }} in each round", (double)(used[{{ stretches }}] - used[0]) / {{ stretches }} / ROUNDS);
{% else %}
  for (int i = 0; i < ROUNDS; i++) one_round();
{% endif %}
{% for line in after %}
  {{ line }}
{% endfor %}
}

{% block main %}{% endblock %}
