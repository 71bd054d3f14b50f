{% extends "base.c" %}
{% set gpu = "hip" if is_hip else "cuda" %}
{% set together = setting.ranks_per_process > 1 %}
{% macro of_each_rank(type, name, length="") %}
{% if together %}
{{ type }}{{ name }}_of[RANKS]{{ length }};
#define {{ name }} {{ name }}_of[rank]
{%- else %}
{{ type }}{{ name }}{{ length }};
{%- endif %}
{% endmacro %}
{% set each_rank = "EACH_RANK " if together else "" %}
{% block usage %}
{% if is_hip %}
//   hipcc -x hip {{ name }}.c -o {{ name }} -lrccl
{% else %}
//   nvcc {{ name }}.c -o {{ name }} -lnccl
{% endif %}
//   ./{{ name }}
{% if together %}
// Each process drives {{ setting.ranks_per_process }} ranks, which share GPUs if there are too few.
{% elif program.ranks > 1 %}
// It starts a process for each rank, and these share GPUs if there are too few.
{% endif %}
{% if program.ranks > setting.ranks_per_process %}
// For several hosts, start {{ program.ranks // setting.ranks_per_process }} processes with srun or mpiexec, and name a new file that all reach.
{% endif %}
{% endblock %}
{% block includes %}
#include <sys/wait.h>
{% if is_hip %}
#include <hip/hip_runtime_api.h>
#include <rccl/rccl.h>
{% else %}
#include <cuda_runtime_api.h>
#include <nccl.h>
{% endif %}
{% endblock %}
{% block memory %}
#define RANKS_PER_PROCESS {{ setting.ranks_per_process }}
#define PROCESSES (RANKS / RANKS_PER_PROCESS)
int gpus;
{{ of_each_rank("void *", "memory") }}
{% endblock %}
{% block variables %}
{{ of_each_rank("void *", "scratch") }}
{{ of_each_rank("unsigned char *", "mirror") }}  // of the memory, on the host
ncclUniqueId id;
{{ of_each_rank("ncclComm_t ", "comm", "[%d]" % (program.communicators | length + 1)) }}
{{ of_each_rank(gpu ~ "Stream_t ", "stream", "[3]") }}
{% if "ncclRedOpCreatePreMulSum" in used %}
{{ of_each_rank("ncclRedOp_t ", "op", "[%d]" % calls) }}
{% endif %}
{% if "ncclCommRegister" in used %}
{{ of_each_rank("void *", "handle") }}
{% endif %}
{% if "ncclCommWindowRegister" in used %}
{{ of_each_rank("ncclWindow_t ", "window") }}
{% endif %}
{% endblock %}
{% block exit %}
  _exit(status);
{% endblock %}
{% block helpers %}

#define HOST(offset) (mirror + (offset))
#define CALL(call) succeed(#call, call)
#define GPU(call) gpu_succeed("{{ gpu }}" #call, {{ gpu }}##call)

static void succeed(const char *call, ncclResult_t code) {
  if (code != ncclSuccess) stop(1, "%s failed: %s", call, ncclGetErrorString(code));
}

static void gpu_succeed(const char *call, {{ gpu }}Error_t code) {
  if (code != {{ gpu }}Success) stop(comm[0] ? 1 : 2, "%s failed: %s", call, {{ gpu }}GetErrorString(code));
}
{% if together %}

int first_rank;  // of this process

static int take_turn(void) {
  int has_turn = rank < first_rank + RANKS_PER_PROCESS;
  if (!has_turn) rank = first_rank;
  GPU(SetDevice(rank % gpus));
  return has_turn;
}

#define EACH_RANK for (rank = first_rank; take_turn(); rank++)
{% endif %}
{% if "reserve" in used %}

static void *at_a_page(void *address) { return (void *)(((uintptr_t)address + 4095) / 4096 * 4096); }

{{ of_each_rank("static void *", "reused") }}
{{ of_each_rank("static size_t ", "reused_size") }}

// Gives the same memory as before, if that is large enough.
static void reserve(size_t size) {
  if (size > reused_size) {
    if (reused) GPU(Free(reused)), GPU({{ "HostFree" if is_hip else "FreeHost" }}(mirror));
    reused_size = size;
    GPU(Malloc(&reused, size + 4096));
    GPU({{ "HostMalloc" if is_hip else "HostAlloc" }}((void **)&mirror, size, 0));
  }
  memory = at_a_page(reused);
}
{% endif %}
{% if "allocate" in used %}

{{ of_each_rank("static void *", "fresh") }}

static void allocate(size_t size) {
  GPU(Malloc(&fresh, size + 4096));
  memory = at_a_page(fresh);
}

static void release(void) { GPU(Free(fresh)); }
{% endif %}
{% if "upload" in used %}

static void upload(size_t offset, size_t size, {{ gpu }}Stream_t on) {
  GPU(MemcpyAsync(AT(offset), HOST(offset), size, {{ gpu }}MemcpyHostToDevice, on));
}

static void download(size_t offset, size_t size, {{ gpu }}Stream_t on) {
  GPU(MemcpyAsync(HOST(offset), AT(offset), size, {{ gpu }}MemcpyDeviceToHost, on));
}
{% endif %}

static void wait_for({{ gpu }}Stream_t on) { GPU(StreamSynchronize(on)); }
{% if "download_id" in used %}

static void upload_id(void) {
  GPU(MemcpyAsync(scratch, &id, sizeof id, {{ gpu }}MemcpyHostToDevice, stream[0]));
  wait_for(stream[0]);
}

static void download_id(void) {
  GPU(MemcpyAsync(&id, scratch, sizeof id, {{ gpu }}MemcpyDeviceToHost, stream[0]));
  wait_for(stream[0]);
}
{% endif %}
{% if "begin_graph" in used %}

static {{ gpu }}Graph_t graph;
static {{ gpu }}GraphExec_t instance;

static void begin_graph(void) { GPU(StreamBeginCapture(stream[0], {{ gpu }}StreamCaptureModeThreadLocal)); }

static void end_graph(void) {
  GPU(StreamEndCapture(stream[0], &graph));
  GPU(GraphInstantiateWithFlags(&instance, graph, 0));
}

static void launch_graph(void) { GPU(GraphLaunch(instance, stream[0])); }

static void destroy_graph(void) { GPU(GraphExecDestroy(instance)), GPU(GraphDestroy(graph)); }
{% endif %}
{% endblock %}
{% block main %}
static void choose_gpu(int on_one_host) {
  GPU(GetDeviceCount(&gpus));
  GPU(SetDevice(rank % gpus));
  if (!on_one_host || gpus >= RANKS) return;
  setenv("NCCL_SOCKET_IFNAME", "lo", 0);
{% if not is_hip %}
  int version;
  CALL(ncclGetVersion(&version));
  if (version >= 23003) {
    setenv("NCCL_MULTI_RANK_GPU_ENABLE", "1", 0);
{% if together %}
    setenv("NCCL_MAX_NCHANNELS", "{{ shared_channels }}", 0);  // so that all ranks fit on the GPU at once
{% endif %}
    return;
  }
{% endif %}
  char host[32];  // ranks may share a GPU if they seem to be on different hosts
  snprintf(host, sizeof host, "rank-%d", rank);
  setenv("NCCL_HOSTID", host, 1);
  setenv("NCCL_IB_DISABLE", "1", 0);
}

static void share_id(const char *path) {
  FILE *file;
  if (rank == 0) {
    CALL(ncclGetUniqueId(&id));
    if (!(file = fopen(path, "wb")) || fwrite(&id, sizeof id, 1, file) != 1 || fclose(file))
      stop(2, "cannot write %s", path);
  }
  for (size_t got = rank == 0; !got; usleep(10000))
    if ((file = fopen(path, "rb"))) got = fread(&id, sizeof id, 1, file), fclose(file);
}

static void on_slow_start(int signal_number) {
  static const char text[] = "the ranks do not connect\n";
  (void)signal_number;
  _exit(write(2, text, sizeof text - 1) < 0 ? 3 : 2);
}

static int one_process(int number, const char *id_path, int on_one_host) {
  rank = {{ "first_rank = " if together }}number * RANKS_PER_PROCESS;
  signal(SIGALRM, on_slow_start);
  alarm(10 * HANG_SECONDS);
  choose_gpu(on_one_host);
  {{ each_rank }}for (int i = 0; i < 3; i++) GPU(StreamCreateWithFlags(&stream[i], {{ gpu }}StreamNonBlocking));
  {{ each_rank }}GPU(Malloc(&scratch, 256));
  share_id(id_path);
{% if together %}
  ncclResult_t code = ncclGroupStart();
  EACH_RANK if (code == ncclSuccess) code = ncclCommInitRank(&comm[0], RANKS, id, rank);
  if (code == ncclSuccess) code = ncclGroupEnd();
{% else %}
  ncclResult_t code = ncclCommInitRank(&comm[0], RANKS, id, rank);
{% endif %}
  if (code != ncclSuccess) stop(2, "the ranks cannot connect: %s", ncclGetErrorString(code));
  if (rank == 0 && !on_one_host) unlink(id_path);
  run();
  {{ each_rank }}wait_for(stream[0]);
  {{ each_rank }}CALL(ncclCommDestroy(comm[0]));
  return 0;
}

int main(int argc, char **argv) {
  if (argc > 1) {
    const char *names[] = {"OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}, *number = NULL;
    for (int i = 0; i < 3 && !number; i++) number = getenv(names[i]);
    if (!number) stop(2, "a file is needed only under srun or mpiexec");
    return one_process(atoi(number), argv[1], 0);
  }
  char id_path[] = "/tmp/nccl-id-XXXXXX";
  pid_t children[PROCESSES];
  int failure = 0;
  if (mkstemp(id_path) < 0) stop(2, "cannot make a file in /tmp");
  for (int i = 0; i < PROCESSES; i++) {
    if ((children[i] = fork()) < 0) stop(2, "cannot start a process");
    if (children[i] == 0) return one_process(i, id_path, 1);
  }
  for (int left = PROCESSES, status; left; left--) {
    pid_t ended = wait(&status);
    for (int i = 0; i < PROCESSES; i++)
      if (children[i] == ended) children[i] = 0;
    if (failure || status == 0) continue;
    if (WIFSIGNALED(status)) fprintf(stderr, "a rank died of signal %d\n", WTERMSIG(status));
    failure = WIFEXITED(status) ? WEXITSTATUS(status) : 1;
    for (int i = 0; i < PROCESSES; i++)
      if (children[i]) kill(children[i], SIGKILL);
  }
  unlink(id_path);
  if (!failure) puts("all is right");
  return failure;
}
{% endblock %}
