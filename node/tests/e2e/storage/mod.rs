//! Backups, PostgreSQL and full disks.
