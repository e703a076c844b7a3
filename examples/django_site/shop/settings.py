from pathlib import Path

from callboard import TaskConfig

BASE_DIR = Path(__file__).resolve().parent.parent

ALLOWED_HOSTS = ["localhost", "127.0.0.1"]
ROOT_URLCONF = "shop.urls"
INSTALLED_APPS = ["callboard.django", "shop"]

DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": BASE_DIR / "shop.db"}}
TASKS = {
    "default": {
        "BACKEND": "callboard.django.Backend",
        "OPTIONS": {
            "log": BASE_DIR / "tasks.db",
            "config": TaskConfig(retries=5),  # which also resumes a task after a crash
        },
    }
}
