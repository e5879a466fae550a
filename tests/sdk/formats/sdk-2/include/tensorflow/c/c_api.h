int TF_SessionRun(void); /* old */
