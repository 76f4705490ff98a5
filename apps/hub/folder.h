// Which files a Hugging Face folder's model needs.
#ifndef NIB_APPS_HUB_FOLDER_H
#define NIB_APPS_HUB_FOLDER_H

#include "hub/job.h"

// *found is false if the repository holds no such model.
bool hub_obtain_folder(hub_job *j, bool *found, nib_error *err);

#endif
