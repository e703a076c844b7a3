from django.db import models


class Parcel(models.Model):
    label = models.TextField()

    class Meta:
        db_table = "parcels"
