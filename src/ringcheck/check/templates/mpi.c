{% extends "base.c" %}
{% block usage %}
//   mpicc {{ name }}.c -o {{ name }}
//   mpiexec -n {{ program.ranks }} ./{{ name }}
{% endblock %}
{% block includes %}
#include <mpi.h>
{% endblock %}
{% block variables %}
MPI_Comm comm[{{ program.communicators | length + 1 }}];
MPI_Request request[{{ 2 * calls }}];
MPI_Status status;
{% if "MPI_Comm_create" in used %}
MPI_Group everyone, members;
{% endif %}
{% endblock %}
{% block exit %}
  MPI_Abort(MPI_COMM_WORLD, status);
{% endblock %}
{% block helpers %}

#define HOST(offset) ((unsigned char *)memory + (offset))
#define CALL(call) succeed(#call, call)

static void succeed(const char *call, int code) {
  char text[MPI_MAX_ERROR_STRING];
  int length;
  if (code == MPI_SUCCESS) return;
  MPI_Error_string(code, text, &length);
  stop(1, "%s failed: %s", call, text);
}
{% if "reserve" in used or "allocate" in used %}

static void allocate(size_t size) {
  if (posix_memalign(&memory, 4096, size)) stop(2, "there is not enough memory");
}
{% endif %}
{% if "release" in used %}

static void release(void) { free(memory); }
{% endif %}
{% if "reserve" in used %}

// Gives the same memory as before, if that is large enough.
static void reserve(size_t size) {
  static void *reused;
  static size_t reused_size;
  if (size > reused_size) {
    free(reused);
    allocate(size);
    reused = memory, reused_size = size;
  }
  memory = reused;
}
{% endif %}
{% if "wait_for_all" in used %}

static void wait_for_all(int count) {
  static MPI_Status statuses[sizeof request / sizeof *request];
  CALL(MPI_Waitall(count, request, statuses));
}
{% endif %}
{% if "test_until_done" in used %}

static void test_until_done(MPI_Request *pending) {
  for (int done = 0; !done;) CALL(MPI_Test(pending, &done, &status));
}
{% endif %}
{% endblock %}
{% block main %}
int main(int argc, char **argv) {
  int provided, ranks;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
  comm[0] = MPI_COMM_WORLD;
  MPI_Comm_set_errhandler(comm[0], MPI_ERRORS_RETURN);
  MPI_Comm_rank(comm[0], &rank);
  MPI_Comm_size(comm[0], &ranks);
  if (ranks != RANKS) stop(2, "start this program on %d ranks, not on %d", RANKS, ranks);
  run();
  MPI_Finalize();
  if (rank == 0) puts("all is right");
  return 0;
}
{% endblock %}
