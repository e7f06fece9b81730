#include "io_real/local_cluster.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fs.h"

struct child {
    int id;
    struct path config;
    pid_t pid;  /* 0 when it is not running. */
    int output; /* The end of its pipe, or -1. */
    char line[2 * LOG_LINE_MAX];
    size_t line_size;
};

static bool complain(const char *what) {
    fprintf(stderr, "klamm: %s: %s\n", what, strerror(errno));
    return false;
}

static int client_port(const struct local_cluster *cluster, int id) {
    return cluster->port + id - 1;
}

static int quorum_port(const struct local_cluster *cluster, int id) {
    return client_port(cluster, id) + LOCAL_CLUSTER_NODES;
}

/* The overrides go in too, so that `klamm serve` on this file alone brings the same node back. */
static bool write_config(const struct local_cluster *cluster, const char *root,
                         const struct child *child) {
    FILE *file = fopen(child->config.text, "we");
    if (file == NULL) return complain(child->config.text);
    fprintf(file,
            "# klamm cluster writes this file at every start.\n"
            "node.id=%d\nprocess.roles=broker,controller\nlog.dirs=%s/node-%d\n"
            "listeners=PLAINTEXT://127.0.0.1:%d,CONTROLLER://127.0.0.1:%d\n"
            "default.replication.factor=3\nmin.insync.replicas=2\ncontroller.quorum.voters=",
            child->id, root, child->id, client_port(cluster, child->id),
            quorum_port(cluster, child->id));
    for (int id = 1; id <= LOCAL_CLUSTER_NODES; id++)
        fprintf(file, "%d@127.0.0.1:%d%c", id, quorum_port(cluster, id),
                id < LOCAL_CLUSTER_NODES ? ',' : '\n');
    for (size_t i = 0; i < cluster->override_count; i++) {
        for (const char *at = cluster->overrides[i]; *at != '\0'; at++)
            fprintf(file, *at == '\\' || (*at > 0 && *at < ' ') ? "\\u%04x" : "%c", *at);
        fputc('\n', file);
    }
    return fclose(file) == 0 || complain(child->config.text);
}

/* Runs this program again. It gets no signal from the terminal, and cannot outlive us. */
static pid_t spawn(const char *const *words, int output) {
    pid_t pid = fork();
    if (pid != 0) return pid;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(output, STDERR_FILENO);
    /* Without an environment, since its settings would be the same for every node. */
    execve("/proc/self/exe", (char *const *)words, (char *const[]){NULL});
    _exit(EXIT_FAILURE);
}

static bool has_succeeded(pid_t pid) {
    int status;
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

/* Only a directory without a cluster is formatted, so that a wiped node cannot vote. */
static bool format_once(const struct local_cluster *cluster, const char *root,
                        const struct child *children) {
    for (int id = 1; id <= LOCAL_CLUSTER_NODES; id++)
        if (access(path_format("%s/node-%d/meta.properties", root, id).text, F_OK) == 0)
            return true;
    struct uuid_text id = uuid_format(cluster->new_id);
    for (const struct child *child = children; child < children + LOCAL_CLUSTER_NODES; child++) {
        const char *words[] = {"klamm", "format", "-t", id.text, "-c", child->config.text, NULL};
        if (!has_succeeded(spawn(words, STDERR_FILENO))) return false;
    }
    return true;
}

static bool child_start(struct child *child) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return complain("cannot make a pipe");
    child->pid = spawn((const char *[]){"klamm", "serve", child->config.text, NULL}, ends[1]);
    if (child->pid < 0) complain("cannot start a node");
    child->output = ends[0];
    close(ends[1]);
    return child->pid > 0;
}

/* Passes its log on, line by line. False at the end. */
static bool child_relay(struct child *child) {
    ssize_t size =
        read(child->output, child->line + child->line_size, sizeof child->line - child->line_size);
    if (size <= 0) return false;
    child->line_size += (size_t)size;
    for (char *end; (end = memchr(child->line, '\n', child->line_size)) != NULL;) {
        size_t line_size = (size_t)(end + 1 - child->line);
        fprintf(stderr, "node %d | %.*s", child->id, (int)line_size, child->line);
        child->line_size -= line_size;
        memmove(child->line, end + 1, child->line_size);
    }
    if (child->line_size == sizeof child->line) child->line_size = 0; /* No line of ours. */
    return true;
}

static void signal_all(const struct child *children) {
    for (int i = 0; i < LOCAL_CLUSTER_NODES; i++)
        if (children[i].pid > 0) kill(children[i].pid, SIGTERM);
}

/* A node that is killed leaves the others running: trying that is what this cluster is for. One
 * that fails by itself ends them all. */
static bool supervise(struct child *children, int signals) {
    bool is_stopping = false, has_failed = false;
    for (int running = LOCAL_CLUSTER_NODES; running > 0;) {
        struct pollfd waits[1 + LOCAL_CLUSTER_NODES] = {{.fd = signals, .events = POLLIN}};
        for (int i = 0; i < LOCAL_CLUSTER_NODES; i++)
            waits[1 + i] = (struct pollfd){.fd = children[i].output, .events = POLLIN};
        if (poll(waits, COUNT_OF(waits), -1) < 0) continue;
        bool must_stop = waits[0].revents != 0 && read(signals, &(struct signalfd_siginfo){0},
                                                       sizeof(struct signalfd_siginfo)) > 0;
        for (struct child *child = children; child < children + LOCAL_CLUSTER_NODES; child++) {
            if (waits[child->id].revents == 0 || child_relay(child)) continue;
            int status = 0;
            waitpid(child->pid, &status, 0);
            close(child->output);
            child->pid = 0;
            child->output = -1;
            running--;
            has_failed |= WIFEXITED(status) && WEXITSTATUS(status) != 0;
            if (!is_stopping && !has_failed)
                fprintf(stderr, "Node %d has ended. To start it again: klamm serve %s\n", child->id,
                        child->config.text);
        }
        if (!is_stopping && (must_stop || has_failed)) signal_all(children);
        is_stopping |= must_stop || has_failed;
    }
    return !has_failed;
}

static bool launch(const struct local_cluster *cluster, const char *root, int signals) {
    struct child children[LOCAL_CLUSTER_NODES] = {0};
    for (int i = 0; i < LOCAL_CLUSTER_NODES; i++) {
        children[i].id = i + 1;
        children[i].config = path_format("%s/node-%d.properties", root, i + 1);
        if (!write_config(cluster, root, &children[i])) return false;
    }
    if (!format_once(cluster, root, children)) return false;
    for (struct child *child = children; child < children + LOCAL_CLUSTER_NODES; child++) {
        if (!child_start(child)) return false;
        printf("Node %d is process %d, on 127.0.0.1:%d.\n", child->id, (int)child->pid,
               client_port(cluster, child->id));
    }
    fflush(stdout);
    return supervise(children, signals);
}

bool local_cluster_run(const struct local_cluster *cluster) {
    if (mkdir(cluster->directory, 0777) != 0 && errno != EEXIST)
        return complain(cluster->directory);
    char root[PATH_MAX];
    if (realpath(cluster->directory, root) == NULL) return complain(cluster->directory);
    if (strlen(root) > IO_PATH_MAX / 4 || root[strcspn(root, ",\\\r\n")] != '\0') {
        fprintf(stderr, "klamm: %s is too long for log.dirs, or has a comma or backslash\n", root);
        return false;
    }
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    int signals = signalfd(-1, &stops, SFD_CLOEXEC);
    if (signals < 0) return complain("cannot wait for signals");
    bool succeeded = launch(cluster, root, signals);
    close(signals);
    return succeeded;
}
