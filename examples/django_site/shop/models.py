from django.db import models


class Order(models.Model):
    item = models.TextField()
    charges = models.IntegerField(default=0)
    shipped = models.BooleanField(default=False)
