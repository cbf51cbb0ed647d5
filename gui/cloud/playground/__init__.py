"""The playground: fitting methods compared on a generated cloud."""
