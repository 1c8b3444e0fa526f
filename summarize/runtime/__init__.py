"""What any command needs of its process: errors, logging, files, signals and the device."""
