#include "common/npy.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/report.h"

enum { MAGIC_SIZE = 6, MAX_HEADER = 1 << 20, WRITTEN_HEADER = 128 };
static const uint64_t MAX_VALUES = (uint64_t)1 << 34;
static const char MAGIC[] = "\x93NUMPY";

// The status is repeated so that a static analyzer sees that it is no success.
#define FAIL(err, status, ...) (cli_fail(err, status, __VA_ARGS__), (nib_status)(status))
#define FAIL_WITH_ERRNO(err, verb, path) FAIL(err, NIB_IO_ERROR, "cannot %s %s: %s", verb, path, strerror(errno))

static bool host_is_big_endian(void) {
    const uint16_t one = 1;
    return *(const uint8_t *)&one == 0;
}

static void reverse_bytes(uint8_t *values, size_t count, size_t size) {
    for (uint8_t *value = values; value < values + count * size; value += size) {
        for (size_t i = 0; i < size / 2; i++) {
            uint8_t byte = value[i];
            value[i] = value[size - 1 - i];
            value[size - 1 - i] = byte;
        }
    }
}

// The header is a Python dictionary. The take functions move *at past what they recognize.
typedef struct header {
    char descr[32];
    bool fortran_order;
    uint32_t axes;
    uint64_t lengths[2];
} header;

static bool take(const char **at, const char *word) {
    *at += strspn(*at, " \t\r\n");
    bool found = strncmp(*at, word, strlen(word)) == 0;
    *at += found ? strlen(word) : 0;
    return found;
}

static bool take_string(const char **at, char *text, size_t size) {
    const char *quote = take(at, "'") ? "'" : take(at, "\"") ? "\"" : NULL;
    size_t length = quote ? strcspn(*at, quote) : size;
    if (length >= size)
        return false;
    memcpy(text, *at, length);
    text[length] = '\0';
    *at += length;
    return take(at, quote);
}

static bool take_shape(const char **at, header *h) {
    if (!take(at, "("))
        return false;
    for (h->axes = 0; !take(at, ")"); h->axes++) {
        if (**at < '0' || **at > '9')
            return false;
        char *end;
        h->lengths[h->axes % 2] = strtoull(*at, &end, 10); // one that is too large fails the check of the file's size
        *at = end + (*end == 'L');                         // as Python 2 wrote them
        if (!take(at, ",") && **at != ')')
            return false;
    }
    return true;
}

static bool parse_header(const char *at, header *h) {
    bool has_descr = false, has_order = false, has_shape = false;
    if (!take(&at, "{"))
        return false;
    while (!take(&at, "}")) {
        char key[16];
        bool taken = false;
        if (!take_string(&at, key, sizeof key) || !take(&at, ":"))
            return false;
        if (strcmp(key, "descr") == 0 && take(&at, "[")) {
            snprintf(h->descr, sizeof h->descr, "structured");
            return true;
        }
        if (strcmp(key, "descr") == 0) {
            taken = has_descr = take_string(&at, h->descr, sizeof h->descr);
        } else if (strcmp(key, "fortran_order") == 0) {
            h->fortran_order = take(&at, "True");
            taken = has_order = h->fortran_order || take(&at, "False");
        } else if (strcmp(key, "shape") == 0) {
            taken = has_shape = take_shape(&at, h);
        }
        if (!taken || (!take(&at, ",") && *at != '}'))
            return false;
    }
    return has_descr && has_order && has_shape && at[strspn(at, " \t\r\n")] == '\0';
}

static nib_status read_exactly(FILE *file, const char *path, void *bytes, size_t size, nib_error *err) {
    if (fread(bytes, 1, size, file) == size)
        return NIB_OK;
    return ferror(file) ? FAIL_WITH_ERRNO(err, "read", path) : FAIL(err, NIB_BAD_FILE, "%s is cut short", path);
}

static nib_status read_header(FILE *file, const char *path, header *h, nib_error *err) {
    uint8_t start[MAGIC_SIZE + 6] = {0}, *version = start + MAGIC_SIZE, *size = version + 2;
    if (fread(start, 1, MAGIC_SIZE + 2, file) != MAGIC_SIZE + 2 || memcmp(start, MAGIC, MAGIC_SIZE) != 0)
        return FAIL(err, NIB_BAD_FILE, "%s is not a .npy file", path);
    if (version[0] < 1 || version[0] > 3 || version[1] != 0)
        return FAIL(err, NIB_UNSUPPORTED, "%s has .npy format version %u.%u, needs 1.0, 2.0 or 3.0", path, version[0],
                    version[1]);
    nib_status status = read_exactly(file, path, size, version[0] == 1 ? 2 : 4, err);
    if (status)
        return status;
    size_t length = size[0] | (size_t)size[1] << 8 | (size_t)size[2] << 16 | (size_t)size[3] << 24;
    if (length > MAX_HEADER)
        return FAIL(err, NIB_BAD_FILE, "%s has a header of %zu bytes, and the most is %d", path, length, MAX_HEADER);
    char *text = calloc(length + 1, 1);
    if (!text)
        return FAIL(err, NIB_NO_MEMORY, "out of host memory");
    status = read_exactly(file, path, text, length, err);
    if (!status && (strlen(text) != length || !parse_header(text, h)))
        status = FAIL(err, NIB_BAD_FILE, "%s has a malformed header", path);
    free(text);
    return status;
}

static nib_status interpret(const header *h, const char *path, npy_array *array, nib_error *err) {
    const char *d = h->descr;
    if (strlen(d) != 3 || !strchr("<>", d[0]) || !strchr("uif", d[1]) || !strchr("48", d[2]))
        return FAIL(err, NIB_UNSUPPORTED, "%s has dtype '%s', needs integers or floats of 32 or 64 bits", path, d);
    if (h->axes != 1 && h->axes != 2)
        return FAIL(err, NIB_UNSUPPORTED, "%s has %u axes, needs 1 or 2", path, h->axes);
    array->dtype = (npy_dtype){d[1], (uint32_t)(d[2] - '0'), d[0] == '>'};
    array->shape = (npy_shape){h->axes, h->axes == 2 ? h->lengths[0] : 1, h->lengths[h->axes - 1]};
    return NIB_OK;
}

// Frees `columns`. NULL if out of memory.
static void *columns_to_rows(uint8_t *columns, size_t rows, size_t cols, size_t size) {
    uint8_t *result = malloc(rows * cols * size);
    for (size_t i = 0; i < rows * cols && result; i++)
        memcpy(result + i * size, columns + (i % cols * rows + i / cols) * size, size);
    free(columns);
    return result;
}

static nib_status read_array(FILE *file, const char *path, npy_array *array, nib_error *err) {
    struct stat info;
    header h = {0};
    if (fstat(fileno(file), &info) != 0 || !S_ISREG(info.st_mode))
        return FAIL(err, NIB_IO_ERROR, "cannot read %s: it is not a regular file", path);
    nib_status status = read_header(file, path, &h, err);
    if (!status)
        status = interpret(&h, path, array, err);
    if (status)
        return status;
    uint64_t rows = array->shape.rows, cols = array->shape.cols, left = (uint64_t)(info.st_size - ftello(file));
    size_t size = array->dtype.size;
    if (rows > INT64_MAX || cols > INT64_MAX)
        return FAIL(err, NIB_BAD_FILE, "%s has a shape that no array can have", path);
    if (rows != 0 && cols > left / size / rows)
        return FAIL(err, NIB_BAD_FILE, "%s is cut short: %" PRIu64 " bytes of data are too few for its shape", path,
                    left);
    if (left != rows * cols * size)
        return FAIL(err, NIB_BAD_FILE, "%s has %" PRIu64 " bytes after its array", path, left - rows * cols * size);
    if (rows * cols > MAX_VALUES)
        return FAIL(err, NIB_UNSUPPORTED, "%s has %" PRIu64 " values, and the most is %" PRIu64, path, rows * cols,
                    MAX_VALUES);
    array->data = left < SIZE_MAX ? malloc((size_t)left + 1) : NULL;
    if (array->data)
        status = read_exactly(file, path, array->data, (size_t)left, err);
    if (array->data && !status && array->dtype.big_endian != host_is_big_endian())
        reverse_bytes(array->data, (size_t)left / size, size);
    if (array->data && !status && h.fortran_order && rows > 1 && cols > 1)
        array->data = columns_to_rows(array->data, (size_t)rows, (size_t)cols, size);
    return array->data ? status : FAIL(err, NIB_NO_MEMORY, "out of host memory for %s", path);
}

nib_status npy_read(const char *path, npy_array *array, nib_error *err) {
    *array = (npy_array){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); // a pipe would block
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "rb");
    nib_status status = file ? read_array(file, path, array, err) : FAIL_WITH_ERRNO(err, "open", path);
    if (file)
        fclose(file);
    else if (descriptor >= 0)
        close(descriptor);
    if (status) {
        free(array->data);
        array->data = NULL;
    }
    return status;
}

nib_status npy_write_header(nib_new_file *file, npy_dtype dtype, npy_shape shape, nib_error *err) {
    enum {
        PREAMBLE = MAGIC_SIZE + 4,
        ROOM = WRITTEN_HEADER - PREAMBLE
    }; // the version and the length take 2 bytes each
    char lengths[48], dictionary[ROOM], text[WRITTEN_HEADER + 1];
    if (shape.axes == 1)
        snprintf(lengths, sizeof lengths, "%" PRIu64 ",", shape.cols);
    else
        snprintf(lengths, sizeof lengths, "%" PRIu64 ", %" PRIu64, shape.rows, shape.cols);
    snprintf(dictionary, sizeof dictionary, "{'descr': '%c%c%u', 'fortran_order': False, 'shape': (%s), }",
             dtype.big_endian ? '>' : '<', dtype.kind, dtype.size, lengths);
    snprintf(text, sizeof text, "%s%c%c%c%c%-*s\n", MAGIC, 1, 0, ROOM, 0, ROOM - 1, dictionary);
    return nib_new_file_write(file, text, WRITTEN_HEADER, err);
}

nib_status npy_write_values(nib_new_file *file, npy_dtype dtype, void *values, size_t count, nib_error *err) {
    if (dtype.big_endian != host_is_big_endian())
        reverse_bytes(values, count, dtype.size);
    return nib_new_file_write(file, values, count * dtype.size, err);
}
