#include "vm/cli/options.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char help[] =
    "usage: tensorc [OPTION...] SCRIPT [ARGUMENT...]   run a script; - reads it from standard input\n"
    "       tensorc [OPTION...] -c CODE [ARGUMENT...]  run the code\n"
    "       tensorc [OPTION...] test [-v] [-k EXPRESSION] [PATH[::TEST]...]\n"
    "                                                  run tests, as pytest does\n"
    "       tensorc check PATH...                      list what scripts need and tensorc lacks\n"
    "       tensorc bundle SCRIPT [--data PATH]... -o FILE\n"
    "                                                  make one executable of a script, its modules and its data\n"
    "       tensorc [OPTION...]                        start the REPL, or run a script that is piped in\n"
    "\n"
    "Runs and trains models written in MindSpore's Python style.\n"
    "\n"
    "  --device cpu|gpu       run there, whatever the script asks for\n"
    "  --mode pynative|graph  the mode to start in (default: pynative)\n"
    "  --threads N            threads for tensor kernels (default: the processors that it may use)\n"
    "  --no-python            never load CPython; installed packages in pure Python still run\n"
    "  -i                     start the REPL after the script, or on a pipe\n"
    "  -u                     write output at once, even to a pipe or a file\n"
    "\n"
    "  --pdb                  start the debugger where an error ends the script\n"
    "  --detect-nan           stop at the line whose forward or backward pass first makes a NaN\n"
    "  --stats                print counters at exit, and the graph flushes by source line\n"
    "  --profile[=FILE.json]  print time by operation and source line, or write a Chrome trace\n"
    "  --dump-graph FILE      write the recorded graphs: Graphviz for FILE.dot, else text; - is standard output\n"
    "  --dump-bytecode        print the script's bytecode, without running it\n"
    "  --full-traceback       show the frames of tensorc's own library too\n"
    "\n"
    "  -h, --help             print this\n"
    "  -V, --version          print the version\n";

enum {
    DEVICE = 256,
    MODE,
    THREADS,
    STATS,
    PROFILE,
    DUMP_GRAPH,
    DUMP_BYTECODE,
    FULL_TRACEBACK,
    NO_PYTHON,
    PDB,
    DETECT_NAN,
    THREAD_LIMIT = 1024
};

static const struct option long_options[] = {
    {"device", required_argument, NULL, DEVICE},
    {"mode", required_argument, NULL, MODE},
    {"threads", required_argument, NULL, THREADS},
    {"stats", no_argument, NULL, STATS},
    {"profile", optional_argument, NULL, PROFILE},
    {"dump-graph", required_argument, NULL, DUMP_GRAPH},
    {"dump-bytecode", no_argument, NULL, DUMP_BYTECODE},
    {"full-traceback", no_argument, NULL, FULL_TRACEBACK},
    {"no-python", no_argument, NULL, NO_PYTHON},
    {"pdb", no_argument, NULL, PDB},
    {"detect-nan", no_argument, NULL, DETECT_NAN},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {NULL, 0, NULL, 0},
};

__attribute__((format(printf, 1, 2), noreturn)) static void refuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("tensorc: ", stderr);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputs("\nTry 'tensorc --help'.\n", stderr);
    exit(EXIT_USAGE);
}

static bool is_second_choice(const char *option, const char *first, const char *second) {
    if (strcasecmp(optarg, first) != 0 && strcasecmp(optarg, second) != 0)
        refuse("%s takes %s or %s, not '%s'", option, first, second, optarg);
    return strcasecmp(optarg, second) == 0;
}

static int thread_count(void) {
    char *end;
    long count = strtol(optarg, &end, 10);
    if (*end || count < 1 || count > THREAD_LIMIT)
        refuse("--threads takes a number from 1 to %d, not '%s'", THREAD_LIMIT, optarg);
    return count;
}

static bool has_ending(const char *path, const char *ending) {
    return strcmp(strrchr(path, '.') ?: "", ending) == 0;
}

/* A forgotten file name must not cost the user their script. */
static const char *report_path(const char *option) {
    if (has_ending(optarg, ".py") || has_ending(optarg, ".tc"))
        refuse("%s needs a file to write, and will not overwrite the script '%s'", option, optarg);
    return optarg;
}

static void take_option(Options *options, int option, const char *word) {
    switch (option) {
    case 'c': options->action = ACTION_CODE, options->subject = optarg; break;
    case 'i': options->interactive = true; break;
    case 'u': options->unbuffered = true; break;
    case DEVICE: options->device = is_second_choice("--device", "cpu", "gpu") ? TC_DEVICE_GPU : TC_DEVICE_CPU; break;
    case MODE: options->graph_mode = is_second_choice("--mode", "pynative", "graph"); break;
    case THREADS: options->threads = thread_count(); break;
    case STATS: options->stats = true; break;
    case PROFILE: options->profile_path = optarg ? report_path("--profile") : ""; break;
    case DUMP_GRAPH: options->graph_path = report_path("--dump-graph"); break;
    case DUMP_BYTECODE: options->dump_bytecode = true; break;
    case FULL_TRACEBACK: options->full_traceback = true; break;
    case NO_PYTHON: options->no_python = true; break;
    case PDB: options->post_mortem = true; break;
    case DETECT_NAN: options->detects_nan = true; break;
    case 'h': fputs(help, stdout); exit(EXIT_SUCCESS);
    case 'V': printf("tensorc %s\n", tc_version()); exit(EXIT_SUCCESS);
    case ':': refuse("%s needs a value", word);
    default: refuse("unknown option '%s'", word);
    }
}

Options options_parse(int argc, char **argv) {
    Options options = {.action = ACTION_STANDARD_INPUT, .subject = ""};
    while (options.action != ACTION_CODE) {
        const char *word = argv[optind];
        int option = getopt_long(argc, argv, "+:c:iuhV", long_options, NULL);
        if (option == -1)
            break;
        take_option(&options, option, word);
    }
    if (options.action != ACTION_CODE && optind < argc) {
        const char *word = options.subject = argv[optind++];
        options.action = strcmp(word, "test") == 0     ? ACTION_TEST
                         : strcmp(word, "check") == 0  ? ACTION_CHECK
                         : strcmp(word, "bundle") == 0 ? ACTION_BUNDLE
                         : strcmp(word, "-") == 0      ? ACTION_STANDARD_INPUT
                                                       : ACTION_SCRIPT;
    }
    options.arguments = argv + optind;
    if (options.action == ACTION_CHECK && !options.arguments[0])
        refuse("check needs a script");
    const char *first = options.arguments[0];
    if (options.action == ACTION_CHECK && *first == '-')
        take_option(&options, strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 ? 'h' : '?', first);
    if (options.profile_path && options.action == ACTION_SCRIPT && has_ending(options.subject, ".json"))
        refuse("--profile takes its file after an equals sign: --profile=%s", options.subject);
    if (options.dump_bytecode && options.action != ACTION_SCRIPT && options.action != ACTION_CODE)
        refuse("--dump-bytecode needs a script, or -c");
    return options;
}
