/* run MODEL TAGS loads a SavedModel or, if TAGS is -, a frozen graph.
   run MODEL TAGS SECONDS FEEDS NAME... also runs it. The first FEEDS names are fed from in0, in1...
   and the rest are fetched to out0, out1... Such a file has 64-bit numbers for the dtype, the rank
   and each size, and then the data. A string is its length, as such a number, and its bytes.
   With LOADS_OPS defined, it first loads the library on each line of the variable OP_LIBRARIES. */
#include "run.h"

#include "tensorflow/c/c_api.h"

static TF_Status* status;
static TF_Session* session;
static TF_Output* ports;
static TF_Tensor** tensors;
static int feeds, fetches;

static void check(void) {
  if (TF_GetCode(status) != TF_OK) fail(TF_Message(status));
}

static void load(const char* model, char* tags, TF_Graph* graph) {
  if (strcmp(tags, "-")) {
    const char* listed[64];
    int count = 0;
    for (char* tag = strtok(tags, ","); tag && count < 64; tag = strtok(NULL, ",")) {
      listed[count++] = tag;
    }
    session = TF_LoadSessionFromSavedModel(TF_NewSessionOptions(), NULL, model, listed, count,
                                           graph, NULL, status);
  } else {
    TF_Buffer buffer = {NULL, 0, NULL};
    buffer.data = read_all(fopen(model, "rb"), &buffer.length);
    TF_GraphImportGraphDef(graph, &buffer, TF_NewImportGraphDefOptions(), status);
    free((void*)buffer.data);
    check();
    session = TF_NewSession(graph, TF_NewSessionOptions(), status);
  }
  check();
}

static TF_Output port(TF_Graph* graph, char* name) {
  char* colon = strrchr(name, ':');
  if (colon) *colon = 0;
  TF_Output found = {TF_GraphOperationByName(graph, name), colon ? atoi(colon + 1) : 0};
  if (!found.oper) fail("the graph lacks a tensor that its signature names");
  return found;
}

static TF_Tensor* read_tensor(int number) {
  size_t size, count = 1;
  int64_t* head = (int64_t*)read_all(numbered("in", number, "rb"), &size);
  const char* data = (const char*)(head + 2 + head[1]);
  size -= data - (const char*)head;
  for (int i = 0; i < head[1]; i++) count *= head[2 + i];
  int strings = head[0] == TF_STRING;
  TF_Tensor* tensor = TF_AllocateTensor((TF_DataType)head[0], head + 2, (int)head[1],
                                        strings ? count * sizeof(TF_TString) : size);
  if (!strings) memcpy(TF_TensorData(tensor), data, size);
  for (size_t i = 0; strings && i < count; i++) {
    int64_t length;
    memcpy(&length, data, sizeof length);
    TF_TString* cell = (TF_TString*)TF_TensorData(tensor) + i;
    TF_TString_Init(cell);
    TF_TString_Copy(cell, data + sizeof length, length);
    data += sizeof length + length;
  }
  free(head);
  return tensor;
}

static void write_number(int64_t number, FILE* file) { fwrite(&number, sizeof number, 1, file); }

static void write_tensor(TF_Tensor* tensor, int number) {
  FILE* file = numbered("out", number, "wb");
  write_number(TF_TensorType(tensor), file);
  write_number(TF_NumDims(tensor), file);
  for (int i = 0; i < TF_NumDims(tensor); i++) write_number(TF_Dim(tensor, i), file);
  if (TF_TensorType(tensor) == TF_STRING) {
    const TF_TString* cells = TF_TensorData(tensor);
    for (int64_t i = 0; i < TF_TensorElementCount(tensor); i++) {
      write_number(TF_TString_GetSize(cells + i), file);
      fwrite(TF_TString_GetDataPointer(cells + i), 1, TF_TString_GetSize(cells + i), file);
    }
  } else if (TF_DataTypeSize(TF_TensorType(tensor))) { /* a handle is only an address */
    fwrite(TF_TensorData(tensor), 1, TF_TensorByteSize(tensor), file);
  }
  if (fclose(file)) fail("an output cannot be written");
}

static void run(void) {
  for (int i = feeds; i < feeds + fetches; i++) TF_DeleteTensor(tensors[i]);
  TF_SessionRun(session, NULL, ports, tensors, feeds, ports + feeds, tensors + feeds, fetches, NULL,
                0, NULL, status);
  check();
}

int main(int count, char** arguments) {
  if (count < 3) fail("give a model and its tags");
  status = TF_NewStatus();
#ifdef LOADS_OPS
  char* libraries = strdup(getenv("OP_LIBRARIES"));
  for (char* library = strtok(libraries, "\n"); library; library = strtok(NULL, "\n")) {
    TF_LoadLibrary(library, status);
    check();
  }
#endif
  TF_Graph* graph = TF_NewGraph();
  load(arguments[1], arguments[2], graph);
  if (count < 5) return printf("TensorFlow %s loads the models\n", TF_Version()) < 0;

  feeds = atoi(arguments[4]);
  fetches = count - 5 - feeds;
  ports = calloc(count, sizeof *ports);
  tensors = calloc(count, sizeof *tensors);
  for (int i = 0; i < feeds + fetches; i++) ports[i] = port(graph, arguments[5 + i]);
  for (int i = 0; i < feeds; i++) tensors[i] = read_tensor(i);
  run();
  double answered = now();
  for (int i = 0; i < fetches; i++) write_tensor(tensors[feeds + i], i);
  report(run, atof(arguments[3]), answered, 0);
  return 0;
}
