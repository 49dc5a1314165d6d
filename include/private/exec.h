/* How `deputy exec` and the processes below it speak. The Python package has the same names. */
#ifndef DEPUTY_PRIVATE_EXEC_H
#define DEPUTY_PRIVATE_EXEC_H

/* A JSON object of options. Each Python that finds it calls npu_deputy.install() with them. */
#define EXEC_INSTALL_VARIABLE "DEPUTY_INSTALL"

/* A folder in which each loaded model keeps a file, PROCESS-NUMBER.json. That holds an object with
 * the model's `name` and `fingerprint`, its `calls` so far, and the `text` of its line. */
#define EXEC_FOLDER_VARIABLE "DEPUTY_EXEC_FOLDER"

#endif
